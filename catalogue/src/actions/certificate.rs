//! Certificates over ACME.

use std::path::Path;

use super::identity::is_dns_name;
use super::prelude::*;
use super::service::systemd::*;
use super::unit::syntax::PlainPath;
use crate::lines::setting;
use crate::systemd::Unit;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Obtain>,
    Action::change::<Renew>,
];

const LIVE: &str = "/etc/letsencrypt/live";
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
/// Debian's name for the timer, then Fedora's and Arch's.
const TIMERS: [&str; 2] = ["certbot.timer", "certbot-renew.timer"];

validated!(
    Domain,
    "a domain name such as \"www.example.org\", without a wildcard",
    |name| { is_dns_name(name) && name.contains('.') }
);

validated!(Email, "a mail address", |address| {
    address
        .split_once('@')
        .is_some_and(|(user, domain)| is_token(user, "._+-", 64) && is_dns_name(domain))
});

validated!(Directory, "an https:// URL without a query", |url| {
    url.strip_prefix("https://")
        .is_some_and(|rest| is_token(rest, "./:_~-", 500))
});

/// List the certificates that certbot keeps, with their domains and when they expire.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "certificate.list";
    // The folder is closed for the sake of the keys. What is shown here, a server shows to every client.
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mut certificates = Vec::new();
        for entry in host
            .list(LIVE)
            .unwrap_or_default()
            .iter()
            .filter(|entry| entry.kind == crate::EntryKind::Directory)
        {
            let name = &entry.name;
            let report = host
                .query(&x509(name).args(["-issuer", "-enddate", "-ext", "subjectAltName"]))?
                .stdout;
            let domains = report
                .split([' ', ',', '\n'])
                .filter_map(|word| word.strip_prefix("DNS:"));
            let end = setting(&report, "notAfter", '=')
                .map(|date| date.split_whitespace().collect::<Vec<_>>().join(" "));
            let end = end.and_then(|date| {
                jiff::civil::DateTime::strptime("%b %d %H:%M:%S %Y GMT", date).ok()
            });
            certificates.push(json!({
                "name": name,
                "domains": domains.collect::<Vec<_>>(),
                "issuer": setting(&report, "issuer", '='),
                "expires": end.map(|time| format!("{time}Z")),
                "certificate": format!("{LIVE}/{name}/fullchain.pem"),
                "key": format!("{LIVE}/{name}/privkey.pem"),
            }));
        }
        Ok(json!({"certificates": certificates}))
    }
}

/// Get a TLS certificate over ACME with certbot, and have it renewed from then on.
///
/// The files are fullchain.pem and privkey.pem in /etc/letsencrypt/live/FIRST-DOMAIN. The authority must reach this
/// host on port 80 under each domain. Nothing is asked of it while a valid certificate with these settings is there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Obtain {
    /// The first one also names the certificate.
    domains: Several<Domain>,
    /// The folder that a running web server serves for these domains. Without it, certbot listens on port 80 itself.
    webroot: Option<PlainPath>,
    /// A service to reload after each renewal, such as `nginx`.
    reload: Option<UnitName>,
    /// For the account at the authority.
    email: Option<Email>,
    /// The authority's ACME directory URL. Default: Let's Encrypt's.
    directory: Option<Directory>,
}

impl Change for Obtain {
    const NAME: &str = "certificate.obtain";
    const EXAMPLE: &str =
        r#"{"domains": ["example.org"], "webroot": "/var/www/html", "reload": "nginx"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Certbot)?;
        plan.require(Program::Openssl)?;
        let domains: Vec<_> = self
            .domains
            .iter()
            .map(|domain| domain.to_lowercase())
            .collect();
        let name = &*domains[0];
        let directory = self.directory.as_deref().unwrap_or(LETS_ENCRYPT);
        let hook = self
            .reload
            .as_ref()
            .map(|unit| hook(plan, unit))
            .transpose()?;
        if let Some(webroot) = &self.webroot {
            vet_webroot(plan, webroot)?;
        }
        let certbot = Program::Certbot
            .with([
                "certonly",
                "--non-interactive",
                "--agree-tos",
                "--force-renewal",
            ])
            .option("--cert-name", Some(name))
            .option("--domains", Some(domains.join(",")))
            .option("--server", Some(directory))
            .arg(if self.webroot.is_some() {
                "--webroot"
            } else {
                "--standalone"
            })
            .option("--webroot-path", self.webroot.as_ref())
            .option("--deploy-hook", hook.as_ref())
            .arg(
                self.email
                    .as_ref()
                    .map_or("--register-unsafely-without-email".into(), |email| {
                        format!("--email={email}")
                    }),
            );

        let settings = renewal_file(name);
        plan.depends_on(&settings);
        let existence = Program::Test.with(["-e", &settings]);
        let existence = Fact::succeeds(
            format!("the certificate {name}"),
            existence,
            "present",
            "absent",
        );
        let replaces = plan
            .fact(&existence)?
            .is_some_and(|state| state == "present");
        let validity = Fact::succeeds(
            "within its dates",
            x509(name).args(["-checkend", "0"]),
            "yes",
            "no",
        );
        let mut step = Run {
            opaque: true,
            ..Run::new(certbot)
        }
        .sets(existence, "present")
        .sets(validity, "yes");
        for domain in &domains {
            let check = x509(name).args(["-checkhost", domain]);
            let line = format!("Hostname {domain} does match certificate");
            step = step.sets(
                Fact::has_line(format!("valid for {domain}"), check, &line, "yes", "no"),
                "yes",
            );
        }
        // certbot stores these only when it issues, so a difference in them is a reason to issue again.
        let method = self
            .webroot
            .as_ref()
            .map_or("authenticator = standalone".into(), |webroot| {
                format!("webroot_path = {webroot},")
            });
        // The key's name depends on certbot's version.
        let hooks = hook
            .iter()
            .flat_map(|hook| ["renew", "deploy"].map(|key| format!("{key}_hook = {hook}")));
        let stored = [
            (
                "renewed by this authority",
                vec![format!("server = {directory}")],
            ),
            ("renewed by this method", vec![method]),
            ("renewal reloads the service", hooks.collect()),
        ];
        for (label, lines) in stored.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            let grep = Program::Grep
                .with(["--quiet", "--fixed-strings", "--line-regexp"])
                .args(lines.iter().map(|line| format!("--regexp={line}")))
                .arg(&settings);
            step = step.sets(Fact::succeeds(label, grep, "yes", "no"), "yes");
        }
        if replaces && plan.assumed(&step.changes[0].fact).is_none() {
            require_whole(plan.host(), name)?;
            step.always = !fits_key(plan.host(), name)?;
        }
        if step.always {
            plan.note("The present certificate does not fit its key.");
        }
        let mut is_due = step.always;
        for change in &step.changes {
            is_due |= plan.fact(&change.fact)?.as_ref() != Some(&change.after);
        }
        plan.rate(Risk::Medium);
        plan.run(match replaces {
            true if !is_due => step,
            true => step.irreversible(
                "the present certificate is replaced; it stays in /etc/letsencrypt/archive",
            ),
            false => step
                .leaving("an account or a certificate that the authority has issued stays there")
                .undone_losing(
                    Program::Certbot.with(["delete", "--non-interactive", "--cert-name", name]),
                    "the certificate and its key are deleted, but not revoked",
                ),
        })?;
        if plan.changes_anything() {
            plan.note("This accepts the authority's terms of service. A public authority publishes the domains.");
        }
        for timer in TIMERS {
            let found = look_up(plan, timer)?;
            if found.exists && !found.is_masked {
                return keep_running(plan, timer, false);
            }
        }
        plan.note(
            "Renewal needs certbot's timer: see with timer.list that it is active afterwards.",
        );
        Ok(())
    }

    /// Its dates, its domains and the settings for renewal are shown by the step.
    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = self.domains[0].to_lowercase();
        if !fits_key(host, &name)? {
            return Ok(Goal::unmet(
                format!("the certificate {name} does not fit its key"),
                "plan this again",
            ));
        }
        let settings = host.text(&renewal_file(&name))?;
        let mut assignments = settings.lines().filter_map(|line| line.split_once('='));
        if assignments.any(|(key, value)| {
            key.trim() == "autorenew" && value.trim().eq_ignore_ascii_case("false")
        }) {
            return Ok(Goal::MetBut(format!(
                "`autorenew` is off in {}, so it is not renewed",
                renewal_file(&name)
            )));
        }
        for timer in TIMERS {
            if Unit::show(host, timer)?.is_active() {
                return Ok(Goal::Met);
            }
        }
        Ok(Goal::MetBut(
            "no timer of certbot's is active, so it may not be renewed".into(),
        ))
    }
}

validated!(
    CertificateName,
    "a certificate's name, as certificate.list gives it",
    |name| { is_token(name, "._-", 253) && !name.starts_with('.') }
);

/// Renew a TLS certificate now with certbot, whether or not it is due.
///
/// It uses the settings that the certificate was obtained with, and runs its hooks, such as the reload of a web server.
/// An authority may limit how often it issues for the same domains.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Renew {
    /// As certificate.list gives it, which is usually the first domain.
    name: CertificateName,
}

impl Change for Renew {
    const NAME: &str = "certificate.renew";
    const EXAMPLE: &str = r#"{"name": "example.org"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Certbot)?;
        plan.require(Program::Openssl)?;
        let name = &*self.name;
        let host = plan.host();
        plan.depends_on(&renewal_file(name));
        match host.text(&renewal_file(name)) {
            Ok(settings) => {
                require_whole(host, name)?;
                describe_renewal(plan, name, &settings)?;
            }
            Err(_) if plan.is_uncertain() => {}
            Err(_) => {
                return Err(Refusal::invalid(
                    format!("certbot has no certificate named {name}"),
                    "see certificate.list, or get one with certificate.obtain",
                ));
            }
        }
        let certbot = Program::Certbot
            .with([
                "renew",
                "--non-interactive",
                "--force-renewal",
                "--no-random-sleep-on-renew",
            ])
            .option("--cert-name", Some(name));
        plan.rate(Risk::Medium);
        // certbot would only link to the newest certificate again, the next time that its timer runs.
        plan.run(Run::new(certbot).irreversible(
            "the present certificate is replaced; it stays in /etc/letsencrypt/archive",
        ))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &*self.name;
        let just_linked = Program::Find.with([&format!("{LIVE}/{name}/cert.pem"), "-mmin", "-30"]);
        let is_new = !host.query(&just_linked)?.stdout.is_empty();
        let is_valid = host
            .query(&x509(name).args(["-checkend", "0"]))?
            .succeeded();
        Ok(Goal::met_if(
            is_new && is_valid && fits_key(host, name)?,
            format!("certbot has not left a new, valid certificate {name} that fits its key"),
            "see /var/log/letsencrypt/letsencrypt.log",
        ))
    }
}

/// `settings` is the certificate's renewal file. A hook's command is left out, since it may hold a token.
fn describe_renewal(plan: &mut Draft, name: &str, settings: &str) -> Result<()> {
    let dates = plan.host().query(&x509(name).arg("-enddate"))?.stdout;
    let value = |key: &str| setting(settings, &format!("{key} "), '=');
    plan.note(format!(
        "The present certificate expires on {}. The new one comes from {}.",
        setting(&dates, "notAfter", '=').unwrap_or("an unknown date"),
        value("server").unwrap_or(LETS_ENCRYPT)
    ));
    let has_hook = ["renew_hook", "deploy_hook", "post_hook", "installer"]
        .into_iter()
        .any(|key| value(key).is_some_and(|value| value != "None"));
    if !has_hook {
        plan.note("It has no hook of its own, so a service that uses it may need service.reload afterwards.");
    }
    Ok(())
}

fn renewal_file(name: &str) -> String {
    format!("/etc/letsencrypt/renewal/{name}.conf")
}

/// With a file missing, certbot would leave the certificate as it is, and start another under a new name.
fn require_whole(host: &dyn Host, name: &str) -> Result<()> {
    for file in ["cert.pem", "privkey.pem", "chain.pem", "fullchain.pem"] {
        let path = format!("{LIVE}/{name}/{file}");
        if !host
            .query(&Program::Test.with(["-L", &path, "-a", "-f", &path]))?
            .succeeded()
        {
            return Err(Refusal::invalid(
                format!("{path} is not a link to a file, so certbot cannot renew this certificate"),
                format!("an administrator must run `certbot delete --cert-name {name}` first"),
            ));
        }
    }
    Ok(())
}

/// Whether a server could use the two files that it is given.
fn fits_key(host: &dyn Host, name: &str) -> Result<bool> {
    let of_chain = Program::Openssl.with([
        "x509",
        "-noout",
        "-pubkey",
        "-in",
        &format!("{LIVE}/{name}/fullchain.pem"),
    ]);
    let of_key = Program::Openssl.with([
        "pkey",
        "-pubout",
        "-in",
        &format!("{LIVE}/{name}/privkey.pem"),
    ]);
    let of_chain = host.query(&of_chain)?;
    Ok(of_chain.succeeded() && of_chain.stdout == host.query(&of_key)?.stdout)
}

/// certbot creates, gives away and writes paths below `webroot` as root, following links, and again at each renewal.
fn vet_webroot(plan: &mut Draft, webroot: &str) -> Result<()> {
    if !matches!(plan.file(webroot)?, None | Some(Node::Directory { .. })) {
        return Err(Refusal::invalid(
            format!("{webroot} is not a folder"),
            "name the web server's document root",
        ));
    }
    let challenges = format!("{webroot}/.well-known/acme-challenge");
    let mut exposed = None;
    for folder in Path::new(&challenges).ancestors().filter_map(Path::to_str) {
        match plan.file(folder) {
            Ok(Some(Node::Absent)) => {}
            Ok(Some(Node::Directory { meta }))
                if meta.owner.user == "root" && meta.mode & 0o022 == 0 => {}
            Ok(_) => exposed = Some(folder),
            // A folder above sysknife's own files is root's already.
            Err(refusal)
                if refusal.code == crate::Code::Protected && !own::is_within(folder, webroot) => {}
            Err(refusal) => return Err(refusal),
        }
    }
    if let Some(folder) = exposed {
        plan.warn(format!(
            "This can grant root to whoever can change {folder}: certbot writes below it as root and follows links, \
             now and at each renewal."
        ));
    }
    Ok(())
}

fn x509(name: &str) -> Command {
    Program::Openssl.with(["x509", "-noout", "-in", &format!("{LIVE}/{name}/cert.pem")])
}

/// certbot hands its hooks to a shell, so the unit's name must mean nothing to one.
fn hook(plan: &mut Draft, unit: &str) -> Result<String> {
    let unit = resolve(plan, unit)?;
    if is_token(&unit, "._@-", 255) && unit.ends_with(".service") {
        Ok(format!("systemctl try-reload-or-restart {unit}"))
    } else {
        Err(Refusal::invalid(
            format!("{unit} cannot be reloaded after a renewal"),
            "name a service whose name has only letters, digits and `._@-`",
        ))
    }
}
