/** What the server sends. */

/**
 * @typedef {object} Project
 * @property {string} revision Changes whenever a preview might.
 * @property {string} name
 * @property {string[]} levels Highest first.
 * @property {{name: string, about?: string}[]} prompts
 * @property {Fixture[]} fixtures
 * @property {string[]} errors Why the files do not compile, as the command prints it.
 * @property {string[]} warnings
 * @property {string | null} held_back Why the server's callers get another plan than that of the files.
 */

/**
 * @typedef {object} Fixture
 * @property {string} id
 * @property {string} name
 * @property {string | null} prompt That of a test. A file suits any.
 */

/**
 * @typedef {object} Size
 * @property {string} name
 * @property {string} kind
 * @property {number} bytes
 * @property {number} tokens
 * @property {string | null} trust
 * @property {number} escapes
 */

/**
 * @typedef {Size & {status: string, why: string | null, depth: number, about?: string, file?: string, line?: number}} Block
 */

/**
 * @typedef {object} Source
 * @property {string} name
 * @property {string} status
 * @property {string} refresh
 * @property {number | null} age_ms
 * @property {number | null} fetch_ms
 * @property {string} [error]
 */

/**
 * @typedef {object} Mark
 * @property {string} lifetime
 * @property {{kind: string, name: string} | null} after
 * @property {number} tokens Of all that comes before it.
 */

/**
 * A change that the assembly made to the text that it was given.
 * @typedef {object} Edit
 * @property {string} kind
 * @property {string} [block]
 * @property {string} [tool]
 * @property {string} [history]
 * @property {number} [message]
 * @property {number} count
 * @property {string} [why]
 */

/**
 * @typedef {object} Report
 * @property {string} trust
 * @property {number} bytes
 * @property {number} tokens
 * @property {string} counter
 * @property {{unit: string, limit: number, used: number, dropped_messages: number}} [budget]
 * @property {Block[]} blocks
 * @property {Size[]} others Tools, histories and the messages' own text.
 * @property {Source[]} sources
 * @property {Mark[]} marks
 * @property {Edit[]} edits
 * @property {string[]} warnings
 */

/**
 * Who wrote a stretch of text.
 * @typedef {object} Origin
 * @property {{kind: string, name: string} | null} owner None for a separator.
 * @property {string} trust
 * @property {boolean} [is_private]
 * @property {string | null} [place]
 * @property {string | null} [expression]
 * @property {string[]} [reads]
 * @property {string | null} [waiver]
 * @property {string | null} [stored] The block that a history has stored here.
 */

/**
 * @typedef {object} Stretch
 * @property {string} text
 * @property {number} origin A place in the preview's `origins`.
 * @property {string} [was] What the data held here, if this is an escape.
 * @property {string} [place] Its own line, where its origin has several.
 */

/**
 * A tool, or a part of a message.
 * @typedef {object} Passage
 * @property {string} [label] What it is, unless it is text.
 * @property {boolean} is_schema
 * @property {string} [cache]
 * @property {Stretch[]} stretches
 */

/**
 * A message, or all the tools.
 * @typedef {object} Section
 * @property {string} role
 * @property {string} [history] Its place in the data, if it comes from a history.
 * @property {Passage[]} passages
 */

/**
 * @typedef {object} Change
 * @property {string} kind
 * @property {string} name
 * @property {"added" | "removed" | "changed"} how
 * @property {["same" | "added" | "removed" | "skipped", string][]} edits
 */

/**
 * @typedef {object} Changes
 * @property {number} since
 * @property {string} summary
 * @property {Change[]} items
 */

/**
 * @typedef {object} Preview
 * @property {number} id
 * @property {Report} report
 * @property {Section[]} sections
 * @property {Origin[]} origins
 * @property {string} now The time that it was assembled for.
 * @property {boolean} is_behind Whether the sources ran with another plan than that of the files.
 * @property {string[]} computed The sources that are expressions.
 * @property {Changes | null} changes
 * @property {boolean} is_baseline_lost Whether the server has forgotten the preview to compare with.
 * @property {string | null} api That of the prompt's model.
 */

/**
 * @typedef {object} Body
 * @property {string} json
 * @property {[string, string][]} headers
 * @property {string[]} warnings
 */

/**
 * The sums over some of a ledger's requests.
 * @typedef {object} Bill
 * @property {number} requests
 * @property {number} unpriced
 * @property {Usage} usage
 * @property {number | null} cost
 * @property {number | null} cost_without_cache
 */

/** @typedef {{input: number, cache_read: number, cache_write: number, output: number}} Usage */
/** @typedef {{misses: number, tokens: number, cost: number | null}} Loss */

/**
 * @typedef {object} Request
 * @property {string} at
 * @property {string} prompt
 * @property {string | null} model
 * @property {Usage} usage
 * @property {number | null} cost
 * @property {number | null} cost_without_cache
 * @property {{cause: string, message: string, excerpt?: {before: string, after: string}} | null} miss
 */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} at
 * @property {string | null} trace_id
 * @property {string | null} trace_url
 * @property {Bill} total
 * @property {Request[]} requests
 */

/**
 * @typedef {object} Ledger
 * @property {string} prices_date
 * @property {Bill} total
 * @property {{prompt: string, version: string | null, model: string | null, last_at: string, total: Bill}[]} versions
 * @property {(Loss & {cause: string})[]} causes
 * @property {(Loss & {block: string, prompts: string[], values: string[]})[]} blocks
 * @property {number} period_seconds
 * @property {{start: string, total: Bill}[]} timeline
 * @property {number} run_count
 * @property {Run[]} runs
 */

/**
 * @typedef {object} ReplayedRequest
 * @property {number} request Its number, from 1.
 * @property {string} at
 * @property {number} messages
 * @property {number | null} tokens
 * @property {number | null} budget_used
 * @property {Usage | null} usage
 * @property {number | null} cost
 * @property {string | null} miss
 * @property {string | null} error
 */

/** @typedef {{request: number, cause: string, reason: string, tokens_before: number, tokens_after: number}} Break */

/**
 * A history, played request by request against a simulated provider.
 * @typedef {object} Replay
 * @property {number | null} interval_seconds Between requests, if the history has no times.
 * @property {{unit: string, limit: number} | null} budget
 * @property {number} peak_tokens
 * @property {Bill} total
 * @property {Break[]} breaks
 * @property {ReplayedRequest[]} requests
 */

export {};
