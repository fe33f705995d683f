#[allow(dead_code, reason = "nothing asks the judge yet")]
mod judge;
mod web;

fn main() {
    drop(web::client());
}
