# shellcheck shell=bash disable=SC2030,SC2031,SC2164 # publish_for_* run inside the subshell of publish, under `set -e`
# Shell functions that make a test host into a vendor of packages, and into another distribution.

export GNUPGHOME=/root/vendor-keys DEBIAN_FRONTEND=noninteractive

# become debian|fedora|arch: installs that distribution's package manager, with the unsigned repository /srv/base.
become() {
    local packages=(gnupg)
    case $1 in
        debian) packages+=(apt-utils) ;;
        fedora) [ -e /usr/bin/dnf5 ] || packages+=(dnf dnf-plugins-core createrepo-c rpm) ;;
        arch) packages+=(pacman-package-manager makepkg libarchive-tools) ;;
    esac
    apt-get -qq install --no-install-recommends "${packages[@]}" >/dev/null
    install -d -m 700 $GNUPGHOME
    mkdir -p /srv/base
    rm /etc/os-release
    case $1 in
        debian)
            printf 'ID=linuxmint\nID_LIKE="ubuntu debian"\n' >/etc/os-release
            echo 'deb [trusted=yes] copy:/srv/base ./' >/etc/apt/sources.list.d/base.list
            ;;
        fedora)
            printf 'ID="rocky"\nID_LIKE="rhel centos fedora"\n' >/etc/os-release
            # Debian's rpm keeps its database in the caller's home, and this plug-in is not installed elsewhere.
            mkdir -p /etc/rpm /etc/yum.repos.d
            echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
            rm -f /etc/dnf/plugins/local.conf /usr/lib/python3/dist-packages/dnf-plugins/local.py /etc/yum.repos.d/fedora.repo
            rpm --initdb
            echo 9 >/etc/dnf/vars/releasever
            printf '[base]\nname=Base\nbaseurl=file:///srv/base\ngpgcheck=0\n' >/etc/yum.repos.d/base.repo
            ;;
        arch)
            echo ID=arch >/etc/os-release
            mkdir -p /var/lib/pacman /var/cache/pacman/pkg
            # As in Arch's own file. Without it, pacman 7.1 installs no unsigned file.
            sed -i '/^\[options\]/a LocalFileSigLevel = Optional' /etc/pacman.conf
            printf '\n[base]\nSigLevel = Never\nServer = file:///srv/base\n' >>/etc/pacman.conf
            pacman-key --init &>/dev/null
            ;;
    esac
    echo "$1" >/srv/family
}

# new_key NAME: prints the public half of a new signing key.
new_key() {
    gpg -q --batch --passphrase '' --quick-generate-key "$1 <$1@example.org>" rsa2048 sign never
    gpg --armor --export "$1@example.org"
}

# publish REPOSITORY NAME VERSION [NEEDS]: adds a package that holds /opt/NAME/version to /srv/REPOSITORY. If a key has
# the repository's name, it signs. The package also answers to the name $PROVIDES. With rpm and pacman, it replaces
# $REPLACES and conflicts with $CONFLICTS. A Debian package is for $ARCHITECTURE, runs $PREINST before it is unpacked,
# $POSTINST after, and $PRERM before it is removed.
publish() (
    repository=$1 name=$2 version=$3 needs=${4:-} key=$1@example.org
    gpg --list-keys "$key" &>/dev/null || key=
    mkdir -p /srv/"$repository"
    cd "$(mktemp -d)"
    chmod 755 .
    mkdir -p opt/"$name"
    echo "$version" >opt/"$name"/version
    "publish_for_$(cat /srv/family)" >/dev/null
)

publish_for_debian() {
    mkdir -m 755 DEBIAN
    printf '%s\n' "Package: $name" "Version: $version-1" "Architecture: ${ARCHITECTURE:-all}" 'Installed-Size: 2' \
        'Maintainer: none' ${needs:+"Depends: $needs"} ${PROVIDES:+"Provides: $PROVIDES"} \
        "Description: The $name plaything" >DEBIAN/control
    printf '#!/bin/sh\n%s\n' "${PREINST:-}" >DEBIAN/preinst
    printf '#!/bin/sh\n%s\n' "${POSTINST:-}" >DEBIAN/postinst
    printf '#!/bin/sh\n%s\n' "${PRERM:-}" >DEBIAN/prerm
    chmod 755 DEBIAN/p*
    dpkg-deb -b . /srv/"$repository"/"${name}"_"$version".deb
    cd /srv/"$repository"
    rm -f Release InRelease
    apt-ftparchive packages . >Packages
    apt-ftparchive -o APT::FTPArchive::Release::Suite="$repository" release . >/tmp/Release
    mv /tmp/Release .
    [ -z "$key" ] || gpg -u "$key" --clearsign -o InRelease Release
}

publish_for_fedora() {
    printf '%s\n' "Name: $name" "Version: $version" 'Release: 1' "Summary: The $name plaything" 'License: MIT' \
        'BuildArch: noarch' ${needs:+"Requires: $needs"} ${PROVIDES:+"Provides: $PROVIDES"} \
        ${REPLACES:+"Obsoletes: $REPLACES"} ${CONFLICTS:+"Conflicts: $CONFLICTS"} %description \
        %install "cp -r $PWD/opt %{buildroot}" %files /opt/"$name" >spec
    rpmbuild --quiet -bb --define "_topdir $PWD/build" --define '__os_install_post %{nil}' spec
    [ -z "$key" ] || rpmsign --define "_gpg_name $key" --define "_openpgp_sign_id $key" --define '__gpg /usr/bin/gpg' --addsign build/RPMS/noarch/*
    cp build/RPMS/noarch/* /srv/"$repository"
    createrepo_c -q /srv/"$repository"
}

publish_for_arch() {
    local file=/srv/$repository/$name-$version-1-any.pkg.tar.gz
    printf '%s\n' "pkgname = $name" "pkgver = $version-1" "pkgdesc = The $name plaything" 'arch = any' 'size = 2048' \
        ${needs:+"depend = $needs"} ${PROVIDES:+"provides = $PROVIDES"} \
        ${REPLACES:+"replaces = $REPLACES"} ${CONFLICTS:+"conflict = $CONFLICTS"} >.PKGINFO
    bsdtar -czf "$file" .PKGINFO opt
    [ -z "$key" ] || gpg -u "$key" --detach-sign "$file"
    repo-add -q /srv/"$repository"/"$repository".db.tar.gz "$file"
    # pacman fetches a list only if it is newer, to the second, than its copy.
    touch -d "now + $(find /srv/"$repository" -mindepth 1 | wc -l) seconds" /srv/"$repository"/"$repository".db.tar.gz
}

# The repository /srv/empty. For apt it is signed with the cases' key, whose secret half was not kept.
empty_repository() {
    mkdir /srv/empty
    cd /srv/empty
    case $(cat /srv/family) in
        fedora) createrepo_c -q . ;;
        arch) tar -czf empty.db -T /dev/null ;;
    esac
    touch Packages
    cat >InRelease <<END
-----BEGIN PGP SIGNED MESSAGE-----
Hash: SHA256

Date: Wed, 01 Jan 2020 00:00:00 UTC
SHA256:
 e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 0 Packages
-----BEGIN PGP SIGNATURE-----

iHUEARYIAB0WIQRoFeEhS3ci+XrMZ7mEJoYfT3fIzgUCXgvhAAAKCRCEJoYfT3fI
zoLGAP0U1SqCbsURDNpXe5fIC9tWkZ3f63C4/iPvBaJP3g63AgEA12RR1Sv2RoIL
kdNkxn0FWInh68SdIT4sg/e51F3p4A4=
=WEqB
-----END PGP SIGNATURE-----
END
}

# security_update NAME VERSION: publishes it as the distribution publishes a fix for security.
security_update() {
    if [ "$(cat /srv/family)" = debian ]; then
        publish base-security "$1" "$2"
        echo 'deb [trusted=yes] copy:/srv/base-security ./' >/etc/apt/sources.list.d/security.list
        return
    fi
    publish base "$1" "$2"
    echo "<updates><update type='security'><id>FIX-1</id><pkglist><collection>
        <package name='$1' epoch='0' version='$2' release='1' arch='noarch'/>
        </collection></pkglist></update></updates>" >/tmp/updateinfo.xml
    modifyrepo_c /tmp/updateinfo.xml /srv/base/repodata
}

refresh() {
    case $(cat /srv/family) in
        debian) apt-get -qq update ;;
        fedora) dnf -q makecache --refresh ;;
        arch) pacman -Sy >/dev/null ;;
    esac
}

# add NAME...: installs with the host's own tool.
add() {
    refresh
    case $(cat /srv/family) in
        debian) apt-get -qq install "$@" ;;
        fedora) dnf -qy install "$@" ;;
        arch) pacman -S --noconfirm "$@" ;;
    esac >/dev/null
}

# kill_dpkg_installing NAME: kills apt and dpkg once a package's script has reached $STALL.
kill_dpkg_installing() {
    setsid apt-get -qq -oDpkg::Use-Pty=0 install "$1" </dev/null &>/dev/null &
    until [ -s /run/stalled ]; do sleep 0.05; done
    xargs kill -KILL $! </run/stalled
    wait $! 2>/dev/null || true
    while [ -n "$(find /proc/[0-9]*/fd -lname '/var/lib/dpkg/lock*' 2>/dev/null)" ]; do sleep 0.05; done
}
# shellcheck disable=SC2016,SC2034 # tests put this text into a package's script
STALL='[ -e /run/stalled ] || { echo $PPID $$ >/run/stalled; exec sleep 600; }'
