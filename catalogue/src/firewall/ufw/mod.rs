//! ufw's rules as it stores them. A step that deletes one remembers where it stood.

mod place;
mod spec;
pub mod stored;

pub use place::UfwPlace;
pub use spec::Spec;
