import { fileURLToPath } from "node:url";

/** The project that is audited when none is named. */
export const REPOSITORY: string = fileURLToPath(new URL("../..", import.meta.url));
