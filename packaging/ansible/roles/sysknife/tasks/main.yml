- name: Check that there is one thing to install
  ansible.builtin.assert:
    that:
      - (sysknife_package | length > 0) != (sysknife_programs | length > 0)
      - sysknife_package is match('(.*[.](deb|rpm))?$')
    fail_msg: Set either sysknife_package, to a .deb or .rpm file, or sysknife_programs.
    quiet: true

- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Keep the host's key
  ansible.builtin.import_tasks: key.yml

- name: Admit people
  ansible.builtin.import_tasks: people.yml

- name: Send the log elsewhere
  ansible.builtin.import_tasks: evidence.yml
