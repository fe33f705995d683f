-- Run once, in a UTF-8 database, by a role that may create roles. Then, for each host and each auditor:
--   create role "web1" login password '…' in role sysknife_shipper;
--   create role ann login password '…' in role sysknife_auditor;
-- A host is known by its role, and cannot name another.
begin;
create schema if not exists sysknife;

create table if not exists sysknife.logs (
    host name not null default session_user,
    log text not null check (length(log) = 32),
    key text not null check (length(key) < 200),
    received timestamptz not null default now(),
    -- Set by an administrator, once it is known why the host started another log.
    retired boolean not null default false,
    primary key (host, log)
);

create table if not exists sysknife.rows (
    host name not null default session_user,
    log text not null,
    seq bigint not null,
    line text not null,
    primary key (host, log, seq)
);

create table if not exists sysknife.checkpoints (
    host name not null default session_user,
    log text not null,
    note text not null check (length(note) < 1000000),
    received timestamptz not null default now()
);
create index if not exists checkpoints_by_log on sysknife.checkpoints (host, log, received);

-- All that a host may learn: the last row that it sent.
create or replace function sysknife.last_row(log text) returns table (seq bigint, line text)
    language sql stable security definer set search_path = pg_catalog, pg_temp
    as $$ select r.seq, r.line from sysknife.rows r where r.host = session_user and r.log = $1 order by r.seq desc limit 1 $$;
revoke all on function sysknife.last_row from public;

do $$ begin create role sysknife_shipper; exception when duplicate_object then null; end $$;
do $$ begin create role sysknife_auditor; exception when duplicate_object then null; end $$;
grant usage on schema sysknife to sysknife_shipper, sysknife_auditor;
grant insert (log, key) on sysknife.logs to sysknife_shipper;
grant insert (log, seq, line) on sysknife.rows to sysknife_shipper;
grant insert (log, note) on sysknife.checkpoints to sysknife_shipper;
grant execute on function sysknife.last_row to sysknife_shipper;
grant select on all tables in schema sysknife to sysknife_auditor;
commit;
