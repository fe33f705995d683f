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

// Each tab has its own storage. So a new tab asks the others for the token, and after a restart the old ones learn it.
// Only pages of this very host and port can hear that, and nothing stays on the disk.
const tabs = new BroadcastChannel("token");
let tokenWorks = false;
tabs.onmessage = (/** @type {MessageEvent<string | null>} */ { data }) => {
  if (data === null && tokenWorks) tabs.postMessage(token);
  if (data !== null && data !== token && !tokenWorks) {
    sessionStorage.setItem("token", data);
    location.reload();
  }
};
if (!token) tabs.postMessage(null);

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
  if (response.status === 401) {
    tokenWorks = false;
    tabs.postMessage(null);
    throw new Error("The dashboard was restarted, and now has another address. Open the one that `sysknife dashboard` printed.");
  }
  if (!tokenWorks) tabs.postMessage(token);
  tokenWorks = true;
  const answer = await response.json();
  if (!response.ok) throw new Error(`${answer.error}; ${answer.hint}`);
  return answer;
}

/**
 * Goes on from where it was after each break. Returns the function that ends it.
 * @param {Params} params
 * @param {{ message(message: Message): void, reset(): void, state?(isOpen: boolean): void }} on
 */
export function stream(params, on) {
  let { after } = params;
  let delay = FIRST_RETRY_MS;
  let isStopped = false;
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
      /** @type {Message} */
      const message = JSON.parse(data);
      after = message.reset ? null : message.cursor;
      if (isStopped) return;
      if (message.reset) on.reset();
      else on.message(message);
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
