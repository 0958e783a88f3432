export { type DrillResult, drill } from "./drill/drill.js";
export type { DrillRow } from "./drill/row.js";
export type { DrillSettings } from "./drill/settings.js";
export { type InjectedFault, injectFaults } from "./inject-faults.js";
export { type ScriptedModel, type ScriptedReply, scriptedModel } from "./scripted-model.js";
export { type StubCall, type StubReply, type StubTool, stubTool } from "./stub-tool.js";
