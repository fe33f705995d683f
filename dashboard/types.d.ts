// What the REST API gives, for the type checker. docs/dashboard.md describes it.

type Verdict = "allow" | "warn" | "sanitize" | "quarantine" | "block" | "released";

interface Finding { rule: string; score: number; why: string; count: number; tier?: string }
interface Reason { rule: string; why: string; instead?: string }

interface LogEvent {
  id: string;
  log: "journal" | "daemon";
  seq: number;
  time: string;
  kind: string;
  verdict: Verdict | null;
  outcome: string;
  score: number;
  agent: string;
  server: string;
  tool: string;
  summary: string;
  rules: string[];
  reasons: Reason[];
  txn: string | null;
  session: string;
  project: string;
  chain: string | null;
  row: {
    findings?: Finding[];
    chain?: { score: number; reasons: { points: number; why: string }[] };
    confined?: boolean;
    restore_point?: string;
    no_restore_point?: string;
    hosts?: string[];
    cwd?: string;
    paths?: string[];
    would?: string;
    decided_by?: string;
    unheard?: { tier: string; cause: string }[];
    scan_microseconds?: number;
  };
}

interface Page { events: LogEvent[]; next: string | null; cursor: string; revision: number; total: number | null }
interface Message { events: LogEvent[]; cursor: string; revision: number; reset?: boolean }
interface Health { status: "checking" | "intact" | "broken" | "absent"; rows: number; cause?: string }
interface Ranked { name: string; count: number }
interface Link { agent: string; server: string; count: number; flagged: number }
interface Pressure { start: string; bucket_seconds: number; buckets: Record<string, number>[] }

interface Overview {
  counts: Record<Verdict | "inspected", number>;
  pressure: Pressure;
  rules: Ranked[];
  tools: Ranked[];
  latency: { median: number; p99: number; count: number } | null;
  links: Link[];
  agents: string[];
  all_tools: string[];
  projects: string[];
  logs: { journal: Health; daemon: Health };
  is_loading: boolean;
}

interface Hop { kind: string; time: string; score: number; agent: string; server: string; tool: string; subject: string; event: LogEvent | null }
interface Chain { id: string; score: number; verdict: Verdict | null; is_cleared: boolean; hops: Hop[] }

interface Session {
  id: string;
  agent: string;
  project: string;
  started: string;
  last_active: string;
  is_confined: boolean;
  calls: number;
  stopped: number;
  hosts: string[];
}
interface Sessions { sessions: Session[]; total: number; projects: string[]; agents: string[] }

interface ChangedFile { path: string; kind: string; diff?: string; note?: string }
interface Point { files: ChangedFile[]; total: number; may_include_others: boolean; rewind_with: string }

interface Change {
  txn: string;
  state: string;
  label: string;
  message: string;
  risk: string;
  requester: string;
  requester_confined?: boolean;
  reason: string;
  steps: string[];
  proposed_at: string;
  ended_at?: string;
  warning?: string;
  approver?: string;
  method?: string;
  denial?: { by: string; reason: string };
  approve_with: string | null;
  confirm_with?: string;
  undo_with?: string;
  undone_by?: string;
  left?: string[];
  preview?: string;
  detail?: string;
  is_hold: boolean;
}

type Child = Node | string | number | null | undefined | false | Child[];
type Params = Record<string, string | number | boolean | null | undefined>;

interface View {
  /** Called after the logs have changed, again if it fails, and never twice at once. */
  refresh?(): Promise<void>;
  stop?(): void;
}
