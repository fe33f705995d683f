mod web;

fn main() {
    drop(web::client());
}
