# ansible-playbook -i INVENTORY playbook.yml
- name: Install and enrol sysknife
  hosts: all
  become: true
  gather_facts: false
  roles:
    - role: sysknife
      vars:
        sysknife_package: sysknife.deb
        sysknife_users: [alice]
        sysknife_approver_keys:
          ann: "{{ lookup('ansible.builtin.file', 'ann.pub') }}"
        # Each host has a database_password of its own, from Ansible Vault for example.
        sysknife_database: postgresql://{{ inventory_hostname }}@db.example.org/audit
        sysknife_database_password: "{{ database_password }}"
        sysknife_database_authority: authority.pem
        sysknife_forward: true
