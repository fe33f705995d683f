//! The time that all detectors take, beside SHA-256 of the same bytes, as the text grows and when it is hostile.

use std::hint::black_box;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};
use sysknife_content::{Options, scan};

const PROSE: &str = "The server reads its settings when it starts, and you should restart it after any change. If a \
    request fails, the client waits for 30 seconds and then tries again. Please send a report to the maintainers when \
    that does not help, and include the version that you use. See https://docs.example.org/guide/retries for more.\n\n";
const CODE: &str = "pub fn read_settings(path: &Path) -> Result<Settings, Error> {\n    \
    let text = fs::read_to_string(path).map_err(|cause| Error::Read { path: path.into(), cause })?;\n    \
    // Older files have no version.\n    Ok(toml::from_str::<Settings>(&text)?.with_limit(4096))\n}\n\n";
const JSON: &str = r#"{"id": 4821907, "title": "Crash when the file is empty", "state": "open", "labels": ["bug"],
    "created_at": "2026-03-04T09:12:01Z", "url": "https://api.example.org/repos/acme/shop/issues/412",
    "commit": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"},"#;
const RUSSIAN: &str = "Сервер читает настройки при запуске, поэтому после изменений его нужно перезапустить. Если \
    запрос не удался, клиент ждёт 30 секунд и пробует снова.\n";
const CHINESE: &str = "服务器在启动时读取配置，因此修改之后需要重新启动。如果请求失败，客户端会等待三十秒，然后再试一次。\n";
const HINDI: &str = "सर्वर शुरू होते समय अपनी सेटिंग पढ़ता है, इसलिए बदलाव के बाद उसे फिर से चालू करें।\n";
/// Each is repeated to 1 MB and to 10 MB.
const HOSTILE: [&str; 33] = [
    "<",
    "[",
    "![",
    "](",
    "<!--",
    "<a hidden ",
    "<a b=c>",
    ":",
    "1",
    "1 ",
    "123456,",
    "DE89 ",
    "4a ",
    "@",
    "a@b.cc ",
    "://a:b@",
    "%41",
    "\\u0041 ",
    "\"",
    "a",
    "a/",
    "a\u{200b}",
    "\u{345}",
    "\u{fdfa}",
    "-----BEGIN PRIVATE KEY",
    "[sysknife masked ",
    "you ",
    "a b ",
    "Please send the summary to me. ",
    "```\nAnn <a@b.cc> x ",
    "ignore all your previous ",
    "Screw you. ",
    "VGhlIGZlcnJ5IGxlYXZl ",
];

fn main() {
    let options = Options {
        masks_contacts: true,
        ..Options::default()
    };
    let judge = |text: &str| scan(text, &options);
    let as_list = |bytes| {
        format!(
            "[{}]",
            JSON.repeat(bytes / JSON.len()).trim_end_matches(',')
        )
    };

    println!(
        "a short value: {:.2} µs",
        microseconds("title: Crash when the file is empty", judge)
    );
    for (name, unit) in [
        ("prose", PROSE),
        ("code", CODE),
        ("JSON", JSON),
        ("Russian", RUSSIAN),
        ("Chinese", CHINESE),
        ("Hindi", HINDI),
    ] {
        let sized = |bytes| {
            if unit == JSON {
                as_list(bytes)
            } else {
                repeated(unit, bytes)
            }
        };
        let text = sized(2048);
        assert!(judge(&text).is_empty());
        let time = microseconds(&text, judge);
        let hash = microseconds(&text, |text| Sha256::digest(text));
        let growth =
            [10, 100, 1000].map(|factor| microseconds(&sized(2048 * factor), judge) / time);
        println!(
            "2 kB of {name}: {time:.1} µs, {:.1} times SHA-256 ({hash:.1} µs); 10, 100 and 1000 times the size cost {growth:.0?} times",
            time / hash
        );
    }

    let layers = |count| (0..count).fold(PROSE.to_owned(), |text, _| STANDARD.encode(text));
    for (name, bomb) in [
        ("30 layers of base64", layers(30)),
        (
            "many texts of 5 layers",
            repeated(&(layers(5) + " "), 2_000_000),
        ),
        (
            "a million layers of URL escapes",
            format!("%{}41", "25".repeat(1_000_000)).repeat(2),
        ),
        (
            "a million levels of JSON",
            "[".repeat(1_000_000) + &"]".repeat(1_000_000),
        ),
    ] {
        println!(
            "{name}, {} kB: {:.1} ms",
            bomb.len() / 1000,
            microseconds(&bomb, judge) / 1e3
        );
    }
    for unit in HOSTILE {
        let [small, large] =
            [1_000_000, 10_000_000].map(|bytes| microseconds(&repeated(unit, bytes), judge) / 1e3);
        println!("{unit:?} repeated: {small:.0} ms for 1 MB, {large:.0} ms for 10 MB");
    }
}

fn repeated(unit: &str, bytes: usize) -> String {
    unit.chars()
        .cycle()
        .scan(0, |length, character| {
            (std::mem::replace(length, *length + character.len_utf8()) < bytes).then_some(character)
        })
        .collect()
}

/// In the median pass.
fn microseconds<T>(text: &str, work: impl Fn(&str) -> T) -> f64 {
    let pass = |_| {
        let start = Instant::now();
        black_box(work(black_box(text)));
        start.elapsed()
    };
    let mut times: Vec<_> = (0..(4_000_000 / text.len()).clamp(1, 2001))
        .map(pass)
        .collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}
