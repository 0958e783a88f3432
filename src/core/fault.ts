import type { Classification } from "./shapes.js";

/** What is kept of a failed attempt. `mayHaveApplied` already takes the step's effect into account. */
export interface Fault extends Classification {
  message: string;
  /** The tool's key or quota failed, so no other call of it will work either. */
  refutesTool?: boolean;
  /** It was cut off at its deadline, so it may take effect yet, whatever `confirm` sees now. */
  cutOff?: boolean;
  /** The run stopped while it was in flight. */
  orphaned?: boolean;
  /** A bad result that says that the service is down. */
  outage?: boolean;
  /** The tool said in so many words whether a repeat is safe. */
  stated?: boolean;
}
