import { dependenciesOf, referencesOf } from "../../core/references.js";
import { type Detour, isWrite, type Plan, type Step } from "../../core/shapes.js";
import { isUnstarted } from "../../memory/task.js";
import { unfinishedOf } from "../checks/specs.js";
import { type DetourRequest, hostOf, type Planner, type PlanRequest } from "../seam.js";
import { StepBuilder } from "./builder.js";
import { firstPlan, type Wanting } from "./first-plan.js";
import { mend } from "./mend.js";
import { type Errand, isPlain, isRoute, reroute } from "./reroute.js";
import { type Replacement, rewire } from "./rewire.js";

const NAME = "route";

async function plan(request: PlanRequest): Promise<Plan | undefined> {
  const { ledger, toolbox } = hostOf(request);
  const { tools, signal, slips } = request;
  const wanting = request.goals.filter((goal): goal is Wanting => goal.wants !== undefined);
  if (!ledger.planned) {
    const builder = new StepBuilder(ledger);
    const routed = await firstPlan(wanting, builder, request);
    // Goals that want no fact are left to the next planner's turn.
    const more = wanting.length < request.goals.length;
    if (routed.length === 0 || (more && builder.steps.length === 0)) return undefined;
    return { goals: [...request.goals], steps: builder.steps, more };
  }
  const slipped = new Set(slips.map(({ step }) => step.goal));
  const builder = new StepBuilder(ledger, ledger.tasks.filter(isUnstarted));
  for (const goal of wanting.filter(({ id }) => slipped.has(id))) {
    const errand = {
      ledger,
      toolbox,
      goal,
      lost: [],
      agenda: unfinishedOf({ ledger, toolbox }, goal.id),
      tools,
      signal,
    };
    if (isRoute(errand) && errand.agenda.every((task) => isPlain(errand, task)))
      await reroute(errand, builder);
  }
  return builder.steps.length > 0 ? { steps: builder.steps, more: ledger.planning === "open" } : undefined;
}

/** Other goals' steps that read a replaced step, pointed at its replacement, so that they need no detour. */
function carriedOver({ goal, remaining }: DetourRequest, replacements: Map<string, Replacement>): Step[] {
  return remaining
    .filter((step) => step.goal !== goal.id && dependenciesOf(step).some((id) => replacements.has(id)))
    .flatMap((step) => rewire(step, replacements) ?? []);
}

function why(added: readonly Step[], { failed }: DetourRequest): string {
  const lost = [...new Set(failed.map(({ tool }) => tool))].join(", ");
  if (added.length === 0) return `Other steps provide what ${lost} was for.`;
  return `Use ${added.map(({ tool }) => tool).join(" → ")} instead of ${lost}.`;
}

async function newRoute(errand: Errand, request: DetourRequest): Promise<Detour | undefined> {
  const { ledger, toolbox, agenda } = errand;
  const builder = new StepBuilder(ledger, agenda.filter(isUnstarted));
  const facts = await reroute(errand, builder);
  if (!facts) return undefined;
  const kept = new Set(builder.steps.map(({ id }) => id));
  const replacements = new Map<string, Replacement>();
  // What rests on this goal's `given` facts is of no use to a goal with other ones.
  const own = new Set<string>();
  for (const step of builder.steps) {
    const local = usesGiven(step, request);
    if (local || dependenciesOf(step).some((id) => own.has(id))) own.add(step.id);
  }
  const shared = new Map([...facts].filter(([, { step }]) => step !== undefined && !own.has(step)));
  for (const { step } of agenda.filter((task) => !kept.has(task.step.id))) {
    const tool = toolbox.get(step.tool)?.info;
    if (tool) replacements.set(step.id, { tool, facts: shared });
  }
  const added = builder.steps.filter(({ id }) => !ledger.current.has(id));
  return { steps: [...builder.steps, ...carriedOver(request, replacements)], why: why(added, request) };
}

function usesGiven(step: Step, { goal }: DetourRequest): boolean {
  return referencesOf(step).some(
    ({ root, path }) => root === "facts" && Object.hasOwn(goal.given ?? {}, String(path[0])),
  );
}

async function detour(request: DetourRequest): Promise<Detour | undefined> {
  const { ledger, toolbox } = hostOf(request);
  const { goal, tools, signal } = request;
  const lost = request.failed.flatMap(({ id }) => ledger.current.get(id) ?? []);
  const errand: Errand = {
    ledger,
    toolbox,
    goal,
    lost,
    agenda: unfinishedOf({ ledger, toolbox }, goal.id),
    tools,
    signal,
  };
  const route = isRoute(errand);
  const unstarted = errand.agenda.filter(isUnstarted);
  const plain = route && unstarted.every((task) => isPlain(errand, task));
  const rerouted = plain ? await newRoute(errand, request) : undefined;
  if (rerouted) return rerouted;
  const mended = await mend(errand);
  if (mended) {
    const steps = [...mended.steps, ...carriedOver(request, mended.replacements)];
    return { steps, why: why(mended.added, request), leaves: mended.leaves };
  }
  return route && !plain && !unstarted.some(({ effect }) => isWrite(effect))
    ? newRoute(errand, request)
    : undefined;
}

/** Plans and detours by searching over what tools need and provide. It calls no model. */
export function routePlanner(): Planner {
  // The search is deterministic, so a second ask would only get the same route.
  const refused = ({ rejected }: PlanRequest | DetourRequest): boolean =>
    rejected.some(({ planner }) => planner === NAME);
  return {
    name: NAME,
    plan: (request) => (refused(request) ? undefined : plan(request)),
    detour: (request) => (refused(request) ? undefined : detour(request)),
  };
}
