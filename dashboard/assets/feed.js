// The events that a filter lets through, kept up to date, newest first.

import { get, stream } from "./api.js";

const PAGE = 100;
/** New events push the oldest out beyond this many. */
const MAX_KEPT = 400;

export class Feed {
  /** @type {LogEvent[]} */
  events = [];
  /** @type {string | null} */
  next = null;
  #most = MAX_KEPT;
  #isStopped = false;
  #stopStream = () => {};
  #filter;
  #on;

  /**
   * @param {Params} filter
   * @param {{ change(): void, error(error: unknown): void }} on
   */
  constructor(filter, on) {
    this.#filter = filter;
    this.#on = on;
    this.#start().catch(on.error);
  }

  stop() {
    this.#isStopped = true;
    this.#stopStream();
  }

  async more() {
    const before = this.next;
    /** @type {Page} */
    const page = await get("/api/events", { ...this.#filter, limit: PAGE, before });
    if (this.#isStopped || this.next !== before) return;
    this.events.push(...page.events);
    [this.next, this.#most] = [page.next, Math.max(this.#most, this.events.length + PAGE)];
    this.#on.change();
  }

  async #start() {
    this.#stopStream();
    /** @type {Page} */
    const page = await get("/api/events", { ...this.#filter, limit: PAGE });
    if (this.#isStopped) return;
    [this.events, this.next] = [page.events, page.next];
    this.#on.change();
    const reset = () => void this.#start().catch(this.#on.error);
    this.#stopStream = stream({ ...this.#filter, after: page.cursor }, { message: (events) => this.#add(events), reset });
  }

  /** @param {LogEvent[]} events Oldest first. */
  #add(events) {
    this.events.unshift(...events.toReversed());
    const dropped = this.events.splice(this.#most);
    if (dropped.length > 0) {
      const next = (this.next ?? "0.0").split(".").map(Number);
      for (const { log, seq } of dropped) next[Number(log === "daemon")] = Math.max(next[Number(log === "daemon")], seq + 1);
      this.next = next.join(".");
    }
    this.#on.change();
  }
}

/**
 * Returns a function that gives the same element for the same event, so that a long list is not built again.
 * @param {(event: LogEvent) => Element} build
 */
export function remembered(build) {
  /** @type {WeakMap<LogEvent, Element>} */
  const built = new WeakMap();
  return (/** @type {LogEvent} */ event) => {
    const element = built.get(event) ?? build(event);
    built.set(event, element);
    return element;
  };
}
