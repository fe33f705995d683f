//! One real approval and one check on a booted host, as a terminal shows them.

use serde_json::json;
use sysknife_vm_tests::{PASSWORD, TestHost, assert_state, step, write_file};

fn main() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    let steps = [
        step("package.install", json!({"names": ["nginx"]})),
        write_file(
            "/etc/nginx/conf.d/shop.conf",
            "server { listen 8080; root /var/www/html; }\n",
        ),
        step("service.restart", json!({"unit": "nginx"})),
        step("check.tcp", json!({"host": "localhost", "port": 8080})),
    ];
    let plan = agent.call(
        "plan",
        json!({"reason": "Serve the shop on port 8080", "steps": steps}),
    );

    let approval = host
        .terminal("alice", "sysknife approve")
        .type_the_word()
        .type_password(PASSWORD)
        .succeeds();
    print!("$ sysknife approve\n{approval}");

    assert_state(&agent.execute(plan["txn"].as_str().unwrap()), "succeeded");

    let check = "sysknife check 'npm test && git reset --hard'";
    print!("\n$ {check}\n{}", host.run_as("alice", check).stdout);
}
