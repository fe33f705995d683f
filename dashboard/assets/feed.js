// The events that a filter lets through, kept up to date, newest first.

import { get, stream } from "./api.js";

/** New events push the oldest out beyond this many pages. */
const PAGES_KEPT = 4;
/** The API gives no more at once. */
const MAX_EVENTS = 10_000;

export class Feed {
  /** @type {LogEvent[]} */
  events = [];
  /** Where the older ones start. @type {string | null} */
  next = null;
  /** Where the newer ones start. @type {string | null} */
  cursor = null;
  /** Of all pages. It is not known for a search. @type {number | null} */
  total = null;
  /** Those that have come since `cursor`, for {@link Feed#admit}. @type {LogEvent[]} */
  waiting = [];
  waitingCount = 0;
  #reached = "";
  #isOutdated = true;
  #isStopped = false;
  #stopStream = () => {};
  #filter;
  #page;
  #most;
  #on;

  /**
   * @param {Params} filter
   * @param {number} page How many to load at a time.
   * @param {{ arrival(): void, outdated(): void }} on `outdated` asks for a call of {@link Feed#refresh}.
   */
  constructor(filter, page, on) {
    this.#filter = filter;
    this.#page = page;
    this.#most = PAGES_KEPT * page;
    this.#on = on;
  }

  stop() {
    this.#isStopped = true;
    this.#stopStream();
  }

  /** Loads the events if they are missing or have changed, and drops those that have left the period. */
  async refresh() {
    if (this.#isOutdated) return this.#load();
    const seconds = Number(this.#filter.seconds);
    if (!seconds) return;
    const within = this.events.filter((event) => Date.now() - Date.parse(event.time) <= 1000 * seconds);
    if (within.length < this.events.length) this.next = null;
    this.events = within;
    if (this.total === null) return;
    const { total } = await get("/api/events", { ...this.#filter, limit: 1, before: this.cursor });
    this.total = total;
  }

  async more() {
    const before = this.next;
    /** @type {Page} */
    const page = await get("/api/events", { ...this.#filter, limit: this.#page, before });
    if (this.next !== before) return;
    this.events.push(...page.events);
    this.next = page.next;
    this.#most = Math.max(this.#most, this.events.length + this.#page);
  }

  /** Moves the waiting events into the list. */
  admit() {
    if (this.waitingCount === 0) return;
    this.events.unshift(...this.waiting);
    this.cursor = this.#reached;
    if (this.total !== null) this.total += this.waitingCount;
    this.waiting = [];
    this.waitingCount = 0;
    const dropped = this.events.splice(this.#most);
    if (dropped.length === 0) return;
    // Each log goes on below its oldest event that stays. One of which none stays goes on from the latest row.
    const ends = this.cursor.split(".");
    this.next = ["journal", "daemon"].map((log, at) => this.events.findLast((event) => event.log === log)?.seq ?? ends[at]).join(".");
  }

  async #load() {
    this.#stopStream();
    const limit = Math.min(Math.max(this.#page, this.events.length), MAX_EVENTS);
    /** @type {Page} */
    const page = await get("/api/events", { ...this.#filter, limit, before: this.cursor });
    if (this.#isStopped) return;
    this.#isOutdated = false;
    this.events = page.events;
    this.next = page.next;
    this.total = page.total;
    this.cursor ??= page.cursor;
    this.waiting = [];
    this.waitingCount = 0;
    const outdate = () => {
      this.#isOutdated = true;
      this.#on.outdated();
    };
    const message = (/** @type {Message} */ { events, cursor, revision }) => {
      // A later row has changed an earlier one: a hold was released, or a proxy has taken over a hook's call.
      if (revision !== page.revision) return outdate();
      this.waiting = [...events.toReversed(), ...this.waiting].slice(0, this.#most + 1);
      this.waitingCount += events.length;
      this.#reached = cursor;
      this.#on.arrival();
    };
    const reset = () => {
      this.cursor = null;
      outdate();
    };
    this.#stopStream = stream({ ...this.#filter, after: this.cursor, revision: page.revision }, { message, reset });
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
