- name: Ask for the first public key
  ansible.builtin.command: "{{ '/usr' if sysknife_package else '/usr/local' }}/bin/sysknife audit pubkey"
  register: sysknife_pubkey
  changed_when: false
  check_mode: false

- name: Make the folder for keys on the controller
  ansible.builtin.file:
    path: "{{ sysknife_keys_folder }}"
    state: directory
  delegate_to: localhost
  become: false

- name: Save the key, unless one is there
  ansible.builtin.copy:
    content: "{{ sysknife_pubkey.stdout }}\n"
    dest: "{{ sysknife_keys_folder }}/{{ inventory_hostname }}.pub"
    mode: "0644"
    force: false
  delegate_to: localhost
  become: false
  register: sysknife_saved

- name: Check that it is the key that was saved before
  ansible.builtin.assert:
    that: sysknife_pubkey.stdout == lookup('ansible.builtin.file', sysknife_keys_folder ~ '/' ~ inventory_hostname ~ '.pub')
    fail_msg: >-
      {{ inventory_hostname }} has another key than {{ sysknife_keys_folder }}/{{ inventory_hostname }}.pub, so its log
      was started anew. Find out why; if the host was rebuilt, move that file away.
    quiet: true
  when: sysknife_saved is not changed
