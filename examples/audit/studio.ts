import { createDetourAgent, type DetourAgent, type Planner, routePlanner } from "detour-planner";
import { ContextSchema } from "./breaking.js";
import { goalsOf, NOTHING_TO_AUDIT } from "./goals.js";
import { REPOSITORY } from "./repository.js";
import { type Project, readProject } from "./sources/project.js";
import { auditTools } from "./tools.js";

// The server outlives edits to the project.
const project = (): Project => readProject(process.env.AUDIT_FOLDER || REPOSITORY);

/** Reads any objective as "audit every dependency", so that Studio needs no model. */
const everyDependency: Planner = {
  name: "everyDependency",
  plan(request) {
    if (request.goals.length > 0) return undefined;
    const goals = goalsOf(project());
    return goals.length > 0 ? routePlanner().plan?.({ ...request, goals }) : NOTHING_TO_AUDIT;
  },
};

export const graph: DetourAgent = createDetourAgent({
  tools: auditTools(project),
  planners: [everyDependency, routePlanner()],
  contextSchema: ContextSchema,
});
