import { DATA_RULE } from "./show.js";

/**
 * One text for plans and detours, so that both start with the same cached prefix. Small models follow
 * examples far better than rules, so each rule that most plans need has one.
 */
export const PLANNING = `You plan tool calls, and code runs them. Reply with one JSON object: the fewest steps that do what the request asks, using only the listed tools.
- "{{a}}" is the result of step a, "{{a.items[0].name}}" a part of it, "{{facts.name}}" an input fact. No expressions. Never invent a value that a tool must supply.
- "effect" is "read" if the call only looks something up, else "write".
- Steps run in parallel unless one refers to another or has "after":["a"]. Writes run in the order listed.
- Plans have no conditions. If what to do depends on a result, plan only the steps that get it and add "more":true, to see the results and be asked again.
- If a step relies on a guess, say so in "assumes".
- For separate aims, add "goals":[{"id":"g1","description":"..."}] and give each step its "goal".
- If no tool is needed, or all is done, reply {"steps":[],"answer":"your answer to the user"}.
${DATA_RULE}

Examples, with other tools:
Request: Who directed Alien?
{"steps":[{"id":"a","tool":"get_film","args":{"title":"Alien"},"effect":"read"}]}
Request: Restart the host db2.
{"steps":[{"id":"a","tool":"restart_host","args":{"host":"db2"},"effect":"write"}]}
Request: Play Adele's latest album.
{"steps":[{"id":"a","tool":"get_artist","args":{"name":"Adele"},"effect":"read"},{"id":"b","tool":"play","args":{"album":"{{a.latest}}"},"effect":"write"}]}
Request: If the fern is dry, water it.
{"steps":[{"id":"a","tool":"get_soil","args":{"plant":"fern"},"effect":"read"}],"more":true}
Request: Which of the files in /logs is largest?
{"steps":[{"id":"a","tool":"list_files","args":{"dir":"/logs"},"effect":"read"},{"id":"b","tool":"get_size","args":{"file":"{{item}}"},"effect":"read","forEach":"{{a.files}}"}]}`;

export const DETOURING = `A step failed, and retrying will not help. Write a detour: steps that replace the failed step and the remaining plan of this goal. Reply with a JSON object: "why", a sentence on what you will do instead, and "steps".
- Give the replacement the failed step's id, and restate each remaining step that is still needed. Leave out finished steps; refer to their results.
- If the detour delivers less than the goal asks, say what in "givesUp".
- If there is no other way, say so in "why" and give "steps":[].
- Never repeat a failed call: use another tool or other arguments.`;

// No examples here: a small model copies an example of a failure even when the call succeeded.
export const ANSWERING = `Tools were run for the user's request. Answer the user from their results, briefly, in plain sentences and in the user's language. Say only what the results show. If something failed, was skipped or may have happened, say so plainly, and never claim that it was done.
${DATA_RULE}`;

export const THINKING = `Do the task on the data, and reply with the result alone. Use only what the data says.
${DATA_RULE}`;
