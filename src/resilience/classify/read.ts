import { readDatabase } from "./databases.js";
import { readLimit, readStatus, textOf } from "./http.js";
import { readIdentifiers } from "./identifiers.js";
import { isNamed, type Link } from "./link.js";
import { has } from "./probe.js";
import { readProtocol } from "./protocols.js";
import { type Reading, turnedAway } from "./reading.js";
import { readBug, readProcess, readSystem } from "./system.js";

/** Reads one error by its fields alone. Rules for a known shape come before the general ones. */
export function readFields(link: Link): Reading | undefined {
  if (isNamed(link, /^ToolInputParsingException$/)) return turnedAway("invalidInput");
  return (
    readProcess(link) ??
    readDatabase(link) ??
    readProtocol(link) ??
    readTransport(link) ??
    readBug(link) ??
    readNames(link)
  );
}

function readTransport(link: Link): Reading | undefined {
  const { status, value } = link;
  const system = readSystem(link);
  // Some clients make up a 500 for a request that got no response; the cause then has the truth.
  const madeUp = status === 500 && has(value, "request") && !has(value, "response") && link.causes.length > 0;
  if (status === undefined || madeUp || system?.outcome === "inDoubt") return system;
  return readStatus(status, link);
}

function readNames(link: Link): Reading | undefined {
  const reading = readIdentifiers(link);
  if (reading?.kind !== "rateLimited" && reading?.kind !== "quota") return reading;
  return readLimit(textOf(link)) ?? reading;
}
