# shellcheck shell=bash
# Shell functions for the tests of databases and certificate authorities.

# sql DATABASE STATEMENT: runs it as the superuser, and prints the bare result.
sql() (
    cd /
    runuser -u postgres -- psql -XqAt -v ON_ERROR_STOP=1 -d "$1" -c "$2"
)

# sql_as ROLE PASSWORD DATABASE STATEMENT: logs in over TCP, as an application does.
sql_as() {
    PGPASSWORD=$2 psql -XqAtw -h 127.0.0.1 -U "$1" -d "$3" -c "$4"
}

# A server that logs every statement, with the database `shop` of the role `shop`.
start_postgres() {
    apt-get -qq install --no-install-recommends postgresql &>/dev/null
    sql postgres "ALTER SYSTEM SET log_statement = 'all'"
    sql postgres 'SELECT pg_reload_conf()'
    sql postgres "CREATE ROLE shop LOGIN PASSWORD 'old'"
    sql postgres 'CREATE DATABASE shop OWNER shop'
    sql shop 'SET ROLE shop; CREATE TABLE orders (id serial PRIMARY KEY, item text); CREATE TABLE "Odd ""name""" ();
        INSERT INTO orders (item) SELECT md5(n::text) FROM generate_series(1, 1234) n'
}

# new_authority NAME: makes /srv/NAME.pem, and /srv/NAME-server.pem, which it has signed.
new_authority() {
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -utf8)
    "${new[@]}" -keyout /srv/"$1".key -out /srv/"$1".pem -subj "/O=Büro, Inc./CN=$1 root" 2>/dev/null
    "${new[@]}" -keyout /dev/null -out /srv/"$1"-server.pem -subj /CN=intranet -CA /srv/"$1".pem -CAkey /srv/"$1".key \
        -addext basicConstraints=CA:FALSE 2>/dev/null
}
