// These parts of npm ship no types.

declare module "@npmcli/config" {
  export default class Config {
    constructor(options: object);
    load(): Promise<void>;
    readonly flat: Record<string, unknown>;
  }
}

declare module "@npmcli/config/lib/definitions/index.js" {
  const settings: { definitions: object; shorthands: object; flatten: unknown };
  export default settings;
}

declare module "npm-registry-fetch" {
  const registryFetch: {
    json(path: string, options: object): Promise<unknown>;
    pickRegistry(name: string, options: object): string;
  };
  export default registryFetch;
}

declare module "npm-pick-manifest" {
  export default function pickManifest(packument: object, wanted: string): Record<string, unknown>;
}
