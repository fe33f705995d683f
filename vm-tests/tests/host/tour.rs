use crate::prelude::*;

#[test]
fn the_tour_changes_nothing_as_root_or_not_and_with_namespaces_or_without() {
    let host = TestHost::boot();
    let files = "find /etc /home /opt /root /srv /tmp /usr/local /var/lib -xdev -not -path '*/systemd/*' -not -type d -printf '%p %T@\n'; ls -A /tmp";
    let before = host.sh(files);

    for user in ["root", "mallory"] {
        for (restricted, place, script) in [
            (
                "no",
                "in a private namespace",
                "The kernel kept it from the key",
            ),
            (
                "yes",
                "is the folder /tmp/sysknife-try-",
                "Confinement is impossible here",
            ),
        ] {
            let told = host.sh(&format!(
                "systemd-run -q --pipe --wait --uid {user} -p RestrictNamespaces={restricted} sysknife try"
            ));
            for expected in [
                place,
                script,
                "plays the approver",
                "+workers = 8",
                "intact:",
                "broken:",
                "this tour lacks",
            ] {
                assert_mentions(&told, expected);
            }
        }
    }

    assert_eq!(host.sh(files), before);
    assert!(!host.holds("pgrep sysknife"));
}
