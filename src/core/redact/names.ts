/** Every name of a credential holds one of these. */
export const STEM = /pass|pwd|secret|token|key|auth|cookie|credential|jwt|bearer|sess|signature|cv[cv]|otp/i;

const ALWAYS =
  /(?:pass(?:word|wd|phrase|code)s?|(?<!old)pwd|secrets?|secret(?:string|value)|secretkeybase|credentials?|authorization|cookies?|jwt|bearer|(?:php|j)sess(?:ion)?id|^cv[cv]|^t?otp|^(?:x|basic|proxy)?auth|authheader|authentication|^(?:db|smtp|mail|user|admin|ftp|proxy|redis)?pass|x(?:amz|goog)signature)$/;
const SECRET_KEY =
  /(?:api|access|secret|private|signing|encryption|master|account|subscription|license|auth|app|application|consumer|client|service|servicerole|admin|functions|shared|ssh|hmac)keys?$|accesskeyid$/;
// These tokens mark a place in a list or a text, or name an asset. They open no door.
const PLAIN_TOKEN =
  /(?:page|paging|pagination|next|prev|previous|continuation|continue|cursor|resume|idempotency|cancel|cancellation|unexpected)token$/;
// These count only as whole words: "admin" ends in "min", and "firebase" in "base".
const PLAIN_WORD_TOKEN =
  /(?:^|[^a-z])(?:sync|delta|max|min|per|first|last|start|end|stop|[eb]os|pad|unk|input|output|from|to|base|quote)[^a-z]?token$/;
const QUESTION = /^(?:is|has|use|needs|requires?|show|include|with|allow)(?:[A-Z]|[_-])/;

// Beside a credential, these say what it is for. Learning them would scrub ordinary words from results.
const DESCRIPTIVE =
  /^(?:.*(?:type|name|url|uri|id|method|mode|at|date)|user|login|email|kind|scheme|scopes?|provider|region|host|port|domain|path|expir.*|description|title|format|status|role|samesite|(?:min|max)length|required)$/;

/** Whether the value under this key, header or parameter name is a credential. */
export function isCredentialName(name: string): boolean {
  if (name.length > 100 || !STEM.test(name) || QUESTION.test(name)) return false;
  const plain = normalise(name);
  if (plain.endsWith("token"))
    return (
      !PLAIN_TOKEN.test(plain) &&
      !PLAIN_WORD_TOKEN.test(name.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase())
    );
  return ALWAYS.test(plain) || SECRET_KEY.test(plain) || /(?:access|auth|api|refresh)tokens$/.test(plain);
}

export function isDescriptiveName(name: string): boolean {
  return name.length <= 100 && DESCRIPTIVE.test(normalise(name));
}

/** Names that prose also puts before a colon, as in "Invalid token: unexpected <". */
export function isEverydayWord(name: string): boolean {
  return /^(?:token|auth|authentication|pass|secrets?|credentials?|bearer|jwt|cookies)$/i.test(name);
}

function normalise(name: string): string {
  return name.toLowerCase().replace(/[^a-z]/g, "");
}
