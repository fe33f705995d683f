//! The arguments of the container actions, in the forms that Podman takes.

use std::net::IpAddr;

use crate::actions::prelude::*;
use crate::actions::unit::syntax::is_plain_path;

validated!(
    Image,
    "an image with its registry, such as \"docker.io/library/nginx:1.27\"",
    |image| {
        // Without a registry, Podman would guess one, or read `dir:` and the like as a place on this host.
        let Some((registry, path)) = image.split_once('/') else {
            return false;
        };
        let (host, port) = registry.split_once(':').unwrap_or((registry, "443"));
        is_token(host, ".-", 253)
            && (host == "localhost" || host.trim_matches('.').contains('.'))
            && is_port(port)
            && is_token(path, "/._:@-", 512)
    }
);

validated!(
    Publish,
    "a mapping such as \"8080:80\", \"127.0.0.1:8080:80\" or \"53:53/udp\"",
    |mapping| {
        let mapping = mapping
            .strip_suffix("/udp")
            .or(mapping.strip_suffix("/tcp"))
            .unwrap_or(mapping);
        let is_address = |text: &str| match text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(inner) => matches!(inner.parse(), Ok(IpAddr::V6(_))),
            None => matches!(text.parse(), Ok(IpAddr::V4(_))),
        };
        let mut parts = mapping.rsplitn(3, ':');
        parts.next().is_some_and(is_port)
            && parts.next().is_some_and(is_port)
            && parts.next().is_none_or(is_address)
    }
);

validated!(
    Volume,
    "a mount such as \"/srv/data:/data\", \"/srv/site:/www:ro\" or \"volume-name:/data\"",
    |mount| {
        let mount = mount
            .strip_suffix(":ro")
            .or(mount.strip_suffix(":rw"))
            .unwrap_or(mount);
        mount.split_once(':').is_some_and(|(source, target)| {
            (is_plain_path(source) || is_token(source, "_-", 64)) && is_plain_path(target)
        })
    }
);

validated!(
    NetworkName,
    "a network's name of letters, digits and `._-`, and not a mode of Podman's such as \"host\"",
    |name| {
        // Podman reads these in `--network` as a mode, and `host` lifts the container's isolation.
        const MODES: [&str; 9] = [
            "bridge",
            "container",
            "default",
            "host",
            "none",
            "ns",
            "pasta",
            "private",
            "slirp4netns",
        ];
        is_token(name, "._-", 64)
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && !MODES.contains(&name)
    }
);

fn is_port(text: &str) -> bool {
    is_token(text, "", 5) && text.parse::<u16>().is_ok_and(|port| port > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_comes_from_a_named_registry() {
        for good in [
            "docker.io/library/nginx:1.27",
            "localhost/app",
            "localhost:5000/app@sha256:ab12",
        ] {
            assert!(Image::try_from(good.to_owned()).is_ok(), "{good}");
        }
        for bad in [
            "nginx",
            "library/nginx",
            "dir:/var/lib",
            "oci:5000/x",
            "../x",
            "--rootfs=a.b/c",
            "a.b/c d",
        ] {
            assert!(Image::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }

    #[test]
    fn ports_and_volumes_carry_no_further_options() {
        for good in ["8080:80", "127.0.0.1:53:53/udp", "[::1]:80:80"] {
            assert!(Publish::try_from(good.to_owned()).is_ok(), "{good}");
        }
        assert!(
            ["80", "0:80", "a:80:80", "80:80,81:81"]
                .iter()
                .all(|bad| Publish::try_from(bad.to_string()).is_err())
        );
        for bad in [
            "/:/host",
            "/srv:/a:U",
            "../etc:/a",
            ".:/a",
            "/srv/../etc:/a",
            "/srv",
        ] {
            assert!(Volume::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
