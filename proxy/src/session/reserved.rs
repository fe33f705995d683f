//! The ids of requests that the gate is still deciding on, or whose answers it is still inspecting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::wire::message::Id;

/// For each id, whether the client has cancelled it meanwhile.
#[derive(Default, Clone)]
pub struct Reserved(Rc<RefCell<HashMap<Id, bool>>>);

/// Keeps an id in use until it is dropped, which also happens if an HTTP client hangs up during a wait.
pub struct Reservation {
    pub id: Id,
    among: Reserved,
}

impl Reserved {
    pub fn reserve(&self, id: Id) -> Reservation {
        self.0.borrow_mut().insert(id.clone(), false);
        Reservation {
            id,
            among: self.clone(),
        }
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.0.borrow().contains_key(id)
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn cancel(&self, id: &Id) {
        if let Some(is_cancelled) = self.0.borrow_mut().get_mut(id) {
            *is_cancelled = true;
        }
    }
}

impl Reservation {
    pub fn is_cancelled(&self) -> bool {
        self.among.0.borrow().get(&self.id) == Some(&true)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.among.0.borrow_mut().remove(&self.id);
    }
}
