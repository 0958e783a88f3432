import { z } from "zod";

const SourceSchema = z.enum(["lock file", "installed", "licence text", "registry"]);
export type Source = z.infer<typeof SourceSchema>;

export const VersionFindingSchema = z.object({
  dependency: z.string(),
  version: z.string().nullable().describe("Null for a local package with none, or an unused optional peer."),
  source: SourceSchema,
  note: z.string().optional().describe("A caveat that the reader must be told."),
});
export type VersionFinding = z.infer<typeof VersionFindingSchema>;

export const LicenceFindingSchema = VersionFindingSchema.extend({
  licence: z
    .string()
    .nullable()
    .describe('Mostly an SPDX expression; "custom" for other terms. Null where none is needed.'),
});
export type LicenceFinding = z.infer<typeof LicenceFindingSchema>;
