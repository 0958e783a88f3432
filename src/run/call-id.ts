import type { CallId } from "../memory/entries.js";
import type { Call, Task } from "../memory/task.js";

export function idOf(task: Task, call: Call): CallId {
  return { task: task.number, element: call.element };
}
