# Packs the files that scripts/package has laid out. Paths and scriptlets are spelt out, because it also runs on
# systems that lack Fedora's macros.
%global debug_package %{nil}
%global _build_id_links none

Name: sysknife
Version: @VERSION@
Release: @REVISION@
Summary: Approved, logged system changes for AI agents
License: MIT OR Apache-2.0
Packager: @MAINTAINER@
Source0: scriptlets.sh
Requires: polkit
Recommends: openssh-clients
Requires(post,preun,postun): systemd

%description
An agent sends typed actions to an unprivileged MCP server. A root daemon
works out their real effect, runs them only after a person has seen and
approved it, can undo them, and signs everything into a log that an auditor
verifies offline.

%install
cp -a %{stage}/. %{buildroot}
install -D -m 644 -t %{buildroot}/usr/share/licenses/sysknife %{_sourcedir}/LICENSE-*

# $1 is how many versions will be installed afterwards. A failure before removal must not make the package unremovable.
%pre
%include %{SOURCE0}
[ "$1" != 1 ] || pre_install

%post
%include %{SOURCE0}
if [ "$1" = 1 ]; then post_install; else post_upgrade; fi

%preun
%include %{SOURCE0}
[ "$1" != 0 ] || pre_remove || true

%postun
%include %{SOURCE0}
[ "$1" != 0 ] || post_remove

%files
%license /usr/share/licenses/sysknife
%dir /etc/sysknife
%config(noreplace) /etc/sysknife/daemon.toml
/usr/bin/*
/usr/lib/sysknife
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/lib/tmpfiles.d/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/man/man*/*
/usr/share/polkit-1/actions/*
/usr/share/zsh/site-functions/*
