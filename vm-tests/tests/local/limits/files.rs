//! Files, trees and archives.

use std::process::Command;

use super::*;

limits! {
    quick {
        a_path_has_at_most_4095_bytes: limit(4095, "at most 4095 bytes", long_path),
        a_path_has_at_most_64_levels: limit(64, "64 levels", deep_path),
        a_tree_has_at_most_64_levels: limit(64, "more than 64 folders", deep_tree),
        an_archive_has_at_most_64_levels: limit(64, "more than 64 folders", deep_archive),
        an_archive_unpacks_to_at_most_16_gib: limit(16 * GIB, "more than 16 GiB", unpacked).large(GIB),
    }
    quick_to_refuse {
        written_content_has_at_most_4_mib: limit(4 * MIB, "limit of 4 MiB", written).within(256, 20),
        a_read_gives_at_most_4_mib: limit(4 * MIB, "and 4194304", read),
        a_file_that_is_kept_has_at_most_16_mib: limit(16 * MIB, "16 MiB", deleted).within(256, 20),
        a_tree_that_is_kept_has_at_most_256_mib: limit(256 * MIB, "the 256 MiB", heavy_tree).within(128, 20),
    }
    slow {
        the_files_of_a_plan_have_at_most_64_mib: limit(64 * MIB, "over 64 MiB", many_deleted).within(768, 60),
        the_files_of_a_plan_have_at_most_500000_lines: limit(500_000, "500000 lines", rewritten).within(256, 30),
        a_listed_folder_has_at_most_200000_entries: limit(200_000, "more than 200000", listed).within(768, 40),
        a_tree_has_at_most_200000_entries: limit(200_000, "more than 200000", wide_tree).within(512, 60),
        an_archive_has_at_most_200000_entries: limit(200_000, "more than 200000", wide_archive).within(512, 60),
        an_archive_has_at_most_2_gib: limit(2 * GIB, "over 2 GiB", packed).large(256 * MIB).within(128, 30),
        a_program_prints_at_most_64_mib: limit(64 * MIB, "more than 64 MiB", long_listing).refusal_only(),
    }
}

fn written(bench: &Bench, bytes: usize) -> Tried {
    bench.carry_out([write_file(&bench.path("file"), &prose(bytes))])?;
    all_of(bytes, fs::read(bench.path("file")).unwrap().len())
}

fn read(bench: &Bench, bytes: usize) -> Tried {
    let path = format!("path={}", bench.write("file", &prose(bytes + 1)));
    all_of(
        bytes,
        bench.read("file.read", &[&path, &format!("length={bytes}")])?["content"]
            .as_str()
            .unwrap()
            .len(),
    )
}

fn deleted(bench: &Bench, bytes: usize) -> Tried {
    bench.carry_out([step(
        "file.delete",
        json!({"path": bench.grow("file", bytes)}),
    )])
}

fn many_deleted(bench: &Bench, bytes: usize) -> Tried {
    let files = (0..8).map(|at| bench.grow(&format!("file{at}"), (bytes + at) / 8));
    bench.carry_out(files.map(|path| step("file.delete", json!({"path": path}))))
}

/// The same lines in another order, which is the hardest case for a diff.
fn rewritten(bench: &Bench, lines: usize) -> Tried {
    let text = |count: usize, stride: usize| {
        (0..count)
            .map(|at| format!("{}\n", at * stride % count))
            .collect()
    };
    let [old, new]: [String; 2] = [text(lines / 2, 1), text(lines.div_ceil(2), 7919)];
    bench.carry_out([write_file(&bench.write("file", &old), &new)])
}

fn long_path(bench: &Bench, bytes: usize) -> Tried {
    let mut path = bench.path("a");
    while bytes - path.len() > 200 {
        path += &format!("/{}", "a".repeat(149));
    }
    bench.carry_out([write_file(
        &format!("{path}/{}", "b".repeat(bytes - path.len() - 1)),
        "x",
    )])
}

fn deep_path(bench: &Bench, levels: usize) -> Tried {
    let top = bench.path("a");
    bench.carry_out([write_file(
        &format!("{top}{}", "/a".repeat(levels - top.matches('/').count())),
        "x",
    )])
}

fn folder_of(bench: &Bench, entries: usize) -> String {
    let folder = bench.path("tree");
    fs::create_dir(&folder).unwrap();
    for at in 0..entries {
        drop(fs::File::create(format!("{folder}/{at}")).unwrap());
    }
    folder
}

fn listed(bench: &Bench, entries: usize) -> Tried {
    let path = format!("path={}", folder_of(bench, entries));
    bench.daemon();
    all_of(
        entries,
        bench
            .run(&["--json", "read", "file.list", &path], "")?
            .matches("\"owner\"")
            .count(),
    )
}

fn delete_tree(bench: &Bench) -> Tried {
    bench.carry_out([step("tree.delete", json!({"path": bench.path("tree")}))])?;
    expect(
        !fs::exists(bench.path("tree")).unwrap(),
        "it is still there",
    )
}

/// Its top folder is one of the entries.
fn wide_tree(bench: &Bench, entries: usize) -> Tried {
    folder_of(bench, entries - 1);
    delete_tree(bench)
}

fn deep_tree(bench: &Bench, levels: usize) -> Tried {
    bench.write(&format!("tree{}", "/a".repeat(levels)), "x");
    delete_tree(bench)
}

fn heavy_tree(bench: &Bench, bytes: usize) -> Tried {
    bench.grow("tree/file", bytes);
    delete_tree(bench)
}

/// `names` is a Python expression. Returns the step that unpacks an archive of those empty files.
fn archive_of(bench: &Bench, names: &str) -> Value {
    let script = format!(
        "import sys, tarfile\nwith open(sys.argv[1], 'wb') as tar:\n  \
         tar.writelines(tarfile.TarInfo(it).tobuf(tarfile.GNU_FORMAT) for it in {names}); tar.write(bytes(10240))"
    );
    Finished::of(Command::new("python3").args(["-c", &script, &bench.path("a.tar")])).succeeded();
    extraction(bench)
}

fn extraction(bench: &Bench) -> Value {
    step(
        "archive.extract",
        json!({"archive": bench.path("a.tar"), "path": bench.path("out")}),
    )
}

fn wide_archive(bench: &Bench, entries: usize) -> Tried {
    bench.carry_out([archive_of(bench, &format!("map(str, range({entries}))"))])?;
    all_of(entries, fs::read_dir(bench.path("out")).unwrap().count())
}

fn deep_archive(bench: &Bench, levels: usize) -> Tried {
    bench.carry_out([archive_of(bench, &format!("['/'.join('a' * {levels})]"))])
}

fn long_listing(bench: &Bench, bytes: usize) -> Tried {
    bench
        .plan([archive_of(bench, &format!("['a' * {}] * 64", bytes / 64))])
        .map(drop)
}

/// tar ignores the zeros that follow an archive.
fn packed(bench: &Bench, bytes: usize) -> Tried {
    let step = archive_of(bench, "['a']");
    bench.grow("a.tar", bytes);
    bench.carry_out([step])
}

fn unpacked(bench: &Bench, bytes: usize) -> Tried {
    bench.grow("hole", bytes);
    Finished::of(
        Command::new("tar")
            .args(["--sparse", "-cf", "a.tar", "hole"])
            .current_dir(bench.path("")),
    )
    .succeeded();
    bench.plan([extraction(bench)]).map(drop)
}
