- name: Copy the certificate of the database's authority
  ansible.builtin.copy:
    src: "{{ sysknife_database_authority }}"
    dest: /etc/sysknife/database.pem
    owner: root
    group: root
    mode: "0644"
  when: sysknife_database | length > 0 and sysknife_database_authority | length > 0

- name: Name the database
  ansible.builtin.template:
    src: ship.env.j2
    dest: /etc/sysknife/ship.env
    owner: root
    group: root
    mode: "0600"
  no_log: true
  diff: false
  when: sysknife_database | length > 0

- name: Turn shipping and forwarding on or off
  ansible.builtin.systemd:
    name: "{{ item.unit }}"
    enabled: "{{ item.wanted }}"
    state: "{{ 'started' if item.wanted else 'stopped' }}"
  loop:
    - { unit: sysknife-ship.timer, wanted: "{{ sysknife_database | length > 0 }}" }
    - { unit: sysknife-forward.service, wanted: "{{ sysknife_forward | bool }}" }
