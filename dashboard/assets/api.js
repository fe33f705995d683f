// The REST API and the live stream.

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;

// It is taken out of the address, where it would end up in screenshots and in the browser's history.
const given = new URLSearchParams(location.search).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}
export const token = sessionStorage.getItem("token");

/** @param {Params} params */
export function query(params) {
  const present = Object.entries(params).filter(([, value]) => value !== "" && value != null);
  return new URLSearchParams(present.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * @param {string} path
 * @param {Params} [params]
 * @returns {Promise<any>}
 */
export async function get(path, params = {}) {
  const response = await fetch(`${path}?${query(params)}`, { headers: { authorization: `Bearer ${token}` } }).catch(() => {
    throw new Error("The dashboard does not answer. If it has ended, run `sysknife dashboard` and open its new address.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${answer.error}; ${answer.hint}`);
  return answer;
}

/**
 * Goes on from where it was after each break. Returns the function that ends it.
 * @param {Params} params
 * @param {{ message(events: LogEvent[]): void, reset(): void, state?(isOpen: boolean): void }} on
 */
export function stream(params, on) {
  let { after } = params;
  let [delay, isStopped] = [FIRST_RETRY_MS, false];
  /** @type {WebSocket | undefined} */
  let socket;
  const stop = () => {
    isStopped = true;
    // Closing one that is still connecting is reported as an error.
    if (socket?.readyState === WebSocket.OPEN) socket.close();
  };
  const connect = () => {
    if (isStopped) return;
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws?${query({ ...params, after, token })}`);
    socket.onopen = () => {
      delay = FIRST_RETRY_MS;
      if (isStopped) stop();
      else on.state?.(true);
    };
    socket.onmessage = ({ data }) => {
      const { events, cursor, reset } = JSON.parse(data);
      after = cursor;
      if (isStopped) return;
      if (reset) on.reset();
      else on.message(events);
    };
    socket.onclose = () => {
      if (isStopped) return;
      on.state?.(false);
      setTimeout(connect, delay);
      delay = Math.min(2 * delay, LAST_RETRY_MS);
    };
  };
  connect();
  return stop;
}
