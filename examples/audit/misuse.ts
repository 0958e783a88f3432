/** The command line or the project cannot be used as it is. The message is one line that names the fix. */
export class Misuse extends Error {}
