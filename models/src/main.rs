mod store;
mod web;

use sysknife_catalogue::Result;

fn main() {
    if let Err(refusal) = run() {
        eprintln!("error: {refusal}\nhint: {}", refusal.hint);
        std::process::exit(1);
    }
}

fn run() -> Result<()> {
    let store = store::Store::of_this_user(&sysknife_guard::Folders::of_this_user(None)?);
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let records = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["pull", name] => vec![store.pull(name, None)?],
        ["pull", name, "--revision", revision] => vec![store.pull(name, Some(revision))?],
        ["pull", name, "--from", folder] => vec![store.import(name, folder.as_ref())?],
        ["remove", name] => vec![store.remove(name)?],
        ["read", name, file] => {
            let files = store.open(name)?;
            println!("{:?} {}", files.read(file)?.map(|it| it.len()), files.digest());
            vec![]
        }
        _ => store.list()?,
    };
    records.iter().for_each(|it| println!("{} {} {} {}", it.name, it.source, it.bytes(), it.digest()));
    Ok(())
}
