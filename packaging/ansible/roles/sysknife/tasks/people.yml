# Otherwise a misspelt name would become an account.
- name: Check that the members have accounts
  ansible.builtin.command:
    argv: "{{ ['id', '--', item] }}"
  loop: "{{ (sysknife_users + sysknife_approvers + sysknife_auditors) | unique }}"
  changed_when: false
  check_mode: false

- name: Fill the groups
  ansible.builtin.user:
    name: "{{ item }}"
    append: true
    create_home: false
    groups: >-
      {{ ['sysknife']
      + (['sysknife-approvers'] if item in sysknife_approvers else [])
      + (['sysknife-auditors'] if item in sysknife_auditors else []) }}
  loop: "{{ (sysknife_users + sysknife_approvers + sysknife_auditors) | unique }}"

- name: Look for the accounts of those who approve with a key
  ansible.builtin.command:
    argv: "{{ ['getent', 'passwd', '--', item] }}"
  loop: "{{ sysknife_approver_keys | map('regex_replace', '@.*', '') | unique }}"
  register: sysknife_accounts
  changed_when: false
  failed_when: sysknife_accounts.rc not in [0, 2]
  check_mode: false

- name: Make an account that cannot log in for each who has none
  ansible.builtin.user:
    name: "{{ item }}"
    comment: sysknife approver
    system: true
    shell: /usr/sbin/nologin
    home: /nonexistent
    create_home: false
  loop: "{{ sysknife_accounts.results | selectattr('rc', 'eq', 2) | map(attribute='item') | list }}"

- name: Enrol the keys
  ansible.builtin.template:
    src: approvers.j2
    dest: /etc/sysknife/approvers
    owner: root
    group: root
    mode: "0644"
