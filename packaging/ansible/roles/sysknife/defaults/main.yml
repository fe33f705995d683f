# What to install; set one of the two. Both are on the controller.
# A .deb or .rpm file.
sysknife_package: ""
# A folder with sysknife, sysknifed and, for polkit, sysknife-authorize. They go to /usr/local.
sysknife_programs: ""

# Accounts, which must exist. The role adds them to the groups, and takes nobody out.
# They may read, and propose changes.
sysknife_users: []
# They may also approve other users' requests, with their own password or an enrolled key.
sysknife_approvers: []
# They may also read the whole log.
sysknife_auditors: []

# Each approver's name, with a public SSH key or a list of them. This is the whole of /etc/sysknife/approvers, so a key
# that is left out is revoked. A name without an account gets one that cannot log in.
sysknife_approver_keys: {}

# Where to ship the log, as postgresql://ROLE@HOST/NAME. Empty turns shipping off.
sysknife_database: ""
# That role's password.
sysknife_database_password: ""
# The PEM certificate of the database's authority, on the controller. Empty uses the host's own authorities.
sysknife_database_authority: ""

# Whether the log is forwarded to the journal, from where syslog can take it.
sysknife_forward: false

# The folder on the controller that gets each host's first public key, as HOST.pub. If one is there and differs, the
# role fails for that host.
sysknife_keys_folder: "{{ playbook_dir }}/keys"
