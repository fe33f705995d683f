# The copies stay, so that the next run has nothing to send.
- name: Copy what is to be installed
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: /var/cache/sysknife-install/
    owner: root
    group: root
    mode: "0755"
    directory_mode: "0755"
  loop: "{{ [sysknife_package] if sysknife_package else programs }}"
  vars:
    programs: >-
      {{ [sysknife_programs ~ '/sysknife', sysknife_programs ~ '/sysknifed']
      + query('ansible.builtin.fileglob', sysknife_programs ~ '/sysknife-authorize') }}

# The apt module would first put python3-apt on the host.
- name: Install the deb
  ansible.builtin.command:
    argv:
      - apt-get
      - install
      - --yes
      - --option=Dpkg::Options::=--force-confold
      - --option=DPkg::Lock::Timeout=60
      - /var/cache/sysknife-install/{{ sysknife_package | basename }}
  environment:
    DEBIAN_FRONTEND: noninteractive
    LC_ALL: C
  register: sysknife_apt
  changed_when: "'Setting up sysknife' in sysknife_apt.stdout"
  when: sysknife_package.endswith('.deb')

- name: Install the rpm
  ansible.builtin.dnf:
    name: /var/cache/sysknife-install/{{ sysknife_package | basename }}
    # It came from the controller, not from a repository.
    disable_gpg_check: true
  when: sysknife_package.endswith('.rpm')

- name: Install the programs, unless the same ones are installed
  ansible.builtin.shell:
    chdir: /var/cache/sysknife-install
    cmd: |
      for program in sysknife sysknifed sysknife-authorize; do
          [ ! -e $program ] || cmp -s $program /usr/local/bin/$program || exec ./sysknife install
      done
  register: sysknife_install
  changed_when: sysknife_install.stdout | length > 0
  when: sysknife_programs | length > 0
