import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { ToolFailure, type Traits, withTraits } from "detour-planner";
import { z } from "zod";
import { failIfBroken, type ToolName } from "./breaking.js";
import { LicenceFindingSchema, VersionFindingSchema } from "./findings.js";
import * as lookups from "./lookups.js";
import type { Dependency, Project } from "./sources/project.js";
import { Registry } from "./sources/registry.js";
import { isPackageName } from "./sources/spec.js";

const ByDependency = z.object({
  dependency: z
    .string()
    .describe(
      'A direct dependency, as list_dependencies gives it: "zod", or "packages/web:zod" in a workspace.',
    ),
});
const ByVersion = ByDependency.extend({
  version: z.string().nullable().describe("An exact version, as another tool found it."),
});
const Listing = z.array(
  z.object({
    dependency: z.string().describe("What the other tools take."),
    range: z.string().describe("What package.json asks for."),
    kinds: z.array(z.string()).describe("prod, dev, optional, peer, optional peer or workspace."),
  }),
);

interface Route extends Pick<Traits, "cost" | "needs" | "provides" | "output"> {
  name: ToolName;
  description: string;
  schema?: typeof ByVersion;
  run(lookup: lookups.Lookup, version: string | null): unknown;
}

// A licence tool waits for the fact that its source has the package. So a source that failed is not
// tried again for the licence, and the longest way round fits in the default three detours.
const ROUTES: Route[] = [
  {
    name: "lock_file",
    description: "The version of a dependency in the lock file. Fails if the lock file is missing or stale.",
    cost: 1,
    provides: { version: "version", locked: "source" },
    output: VersionFindingSchema,
    run: lookups.lockedVersion,
  },
  {
    name: "lock_licence",
    description: "The licence and version of a dependency in the lock file. The first choice for a licence.",
    cost: 1,
    needs: ["dependency", "locked"],
    provides: "licence",
    output: LicenceFindingSchema,
    run: lookups.lockedLicence,
  },
  {
    name: "installed_package",
    description: "The version of a dependency in node_modules.",
    cost: 2,
    provides: { version: "version", installed: "source" },
    output: VersionFindingSchema,
    run: lookups.installedVersion,
  },
  {
    name: "installed_licence",
    description: "The licence and version that a dependency's package.json in node_modules declares.",
    cost: 1,
    needs: ["dependency", "installed"],
    provides: "licence",
    output: LicenceFindingSchema,
    run: lookups.installedLicence,
  },
  {
    name: "licence_text",
    description:
      "Recognises an installed dependency's licence from its LICENSE file, where none is declared.",
    cost: 3,
    needs: ["dependency", "installed"],
    provides: "licence",
    output: LicenceFindingSchema,
    run: lookups.licenceFromText,
  },
  {
    name: "registry_version",
    description:
      "The version that npm would install today for a dependency's range; not the one in use. Needs the network.",
    cost: 10,
    provides: { version: "version" },
    output: VersionFindingSchema,
    run: lookups.registryVersion,
  },
  {
    name: "registry_licence",
    description: "The licence that the registry lists for one version of a dependency. Needs the network.",
    schema: ByVersion,
    cost: 10,
    provides: "licence",
    output: LicenceFindingSchema,
    run: lookups.registryLicence,
  },
];

function dependencyOf({ dependencies }: Project, key: string): Dependency {
  const found = dependencies.find((one) => one.key === key) ?? dependencies.find(({ name }) => name === key);
  if (!found) throw new ToolFailure("not a direct dependency of the project", { kind: "notFound" });
  if (!isPackageName(found.name)) throw new ToolFailure("not a valid package name", { kind: "invalidInput" });
  return found;
}

/** The audit's tools. They reach only the project that `current` returns, whatever a model asks for. */
export function auditTools(current: () => Project): StructuredToolInterface[] {
  let registry: Registry | undefined;
  const routes = ROUTES.map(({ name, description, schema, run, ...traits }) => {
    const call = async (
      { dependency, version = null }: { dependency: string; version?: string | null },
      config: LangGraphRunnableConfig,
    ): Promise<unknown> => {
      failIfBroken(name, config);
      const project = current();
      registry ??= new Registry(project.root);
      return run(
        { project, dependency: dependencyOf(project, dependency), registry, signal: config.signal },
        version,
      );
    };
    return withTraits(tool(call, { name, description, schema: schema ?? ByDependency }), {
      effect: "read",
      ...traits,
    });
  });
  const list = tool(
    (_, config: LangGraphRunnableConfig): z.infer<typeof Listing> => {
      failIfBroken("list_dependencies", config);
      return current().dependencies.map(({ key, spec, kinds }) => ({ dependency: key, range: spec, kinds }));
    },
    {
      name: "list_dependencies",
      description:
        "The direct dependencies of the project and its workspaces. Use forEach to look up each one.",
      schema: z.object({}),
    },
  );
  return [
    ...routes,
    withTraits(list, { effect: "read", cost: 1, provides: "dependencies", output: Listing }),
  ];
}
