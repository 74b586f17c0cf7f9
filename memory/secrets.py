"""Finds credentials in text. Every pattern starts at a boundary or a fixed word, so the cost is linear."""

import re
from collections.abc import Iterable
from urllib.parse import quote

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 6  # A placeholder key such as "x" or "none" would otherwise be cut out of ordinary words.

# These are the words for a password and a key in the other languages that the bot speaks.
_EUROPEAN_NAMES = (
    r"mot de passe|passwort|kennwort|contraseña|(?<![a-z])senha"
    r"|clé (?:d['’])?api|clave (?:de )?api|chave (?:d[ae] )?api|api-schlüssel"
)
_ASIAN_NAMES = r"密码|密碼|口令|密钥|パスワード|apiキー|비밀번호"
# French puts a space before a colon, and Chinese and Japanese have a wide one.
COLON = r"(?:[ \xa0\u202f]?:|：)"
CJK = r"\u3000-\u9fff，"  # These scripts have no spaces, so a secret ends where they begin.
# The name of a field that holds a secret ends in one of these.
NAME = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|account|app|auth|license|private|secret|signing|subscription)[ _-]?key"
    rf"|{_EUROPEAN_NAMES}|{_ASIAN_NAMES}|mdp|令牌)"
)
_SECRET_NAME = re.compile(rf"(?:{NAME}|^auth|^pass)$", re.IGNORECASE)

TOKEN_PATTERN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        x(?:ox[a-z]|app)[-.][\w.-]{10,}                             # Slack
      | sk-[\w-]{16,} | [sr]k_(?:live|test)_\w{10,} | whsec_\w{16,} # model providers, Stripe
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{16,}
      | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,} | ya29\.[\w.-]{20,}
      | (?:hf|npm|gsk)_[A-Za-z0-9]{30,} | (?:pypi|xai|tvly)-[\w-]{30,} | SG\.[\w-]{16,}+\.[\w-]{16,}
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*                           # JSON web token
      | [MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}                     # Discord
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{1,40}-----|\Z)", re.DOTALL
)
# In each of these, the first group stays and the rest of the match goes.
LABELLED_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://[^\s/:@]*+:)[^\s/]+(?=@)",
        r"(hooks\.slack\.com/\w{1,20}/|discord(?:app)?\.com/api/webhooks/)[\w/-]{16,}",
        r"([?&](?:key|sig|appid|auth|(?:x-amz-|x-goog-)?signature)=)[^\s&#\"'<>]{8,}",
        r"(\bbearer[ \t]{1,8})(?=[a-z]{0,19}[\d_.~+/-][\w~+/-]|[a-z]{20})[\w.~+/=-]{8,}",
        r"(\bcurl\b[^\r\n]{0,200}?[ \t](?:-u|--user)[ \t=]{0,8}[\"']?[^\s:]{1,80}:)[^\s\"']+",
        r"(\b(?:mysql\w{0,8}|mariadb)\b[^\r\n]{0,200}?[ \t](?-i:-p)[\"']?|\bsshpass -p ?[\"']?)[^\s\"']+",
        r"(cookie:[ \t]{0,8})[\w.-]{1,80}=[^\r\n\"']+",
        rf"({NAME}\\?[\"']?[ \t]{{0,8}}[:=][ \t]{{0,8}}\\?\")[^\"\r\n]+",
        rf"({NAME}\\?[\"']?[ \t]{{0,8}}[:=][ \t]{{0,8}}\\?')[^'\r\n]+",
        r"(authorization[ \t]{0,8}[:=][ \t]{0,8}(?:basic|bearer|bot|token)[ \t]{1,8})[^\s\"']+",
        rf"({NAME}=|--(?:password|token|api-key)[ \t])(?![=\\])[^\s&\"']+",
        # After a colon, a word of letters alone is more often prose: "invalid token: expired".
        rf"({NAME}(?:[\"']?{COLON}|[ \t]=)[ \t]{{0,8}})(?=[^\s\"']{{0,40}}[\d_@#$%!]|[a-z]{{16}})"
        rf"[^\s\"',{CJK}]{{4,}}",
        r"((?:passw(?:or)?d|passphrase)(?::|[ \t]=)[ \t]{0,8})[^\s\"',]+",
    )
]
STATED_PATTERN = re.compile(
    rf"(?:(?:(?:{_EUROPEAN_NAMES})(?: [\w-]{{1,20}})??|\b(?:pass(?:word|wd|code|phrase)|pwd|пароль"
    r"|(?:api|access|secret|private|license|auth|bot)[ _-]?(?:key|token)|client secret|(?:my|our) token"
    r"|(?<!to )pin(?: code| number)?|card number|cvv|(?:seed|recovery) phrase"
    r"|(?:2fa|otp|recovery|backup|security) codes?))"
    r"(?: (?:for|to|of|on|at|pour|für|para|d[aeou]|de[lrs])(?: [^\s]{1,40}){1,4}?)?"
    r"(?:(?:['’]s|\s{1,8}(?:is|was|are|ist|lautet|est|es|é|to))\s|(?:\*\*)?\s{0,8}[:：=—](?:\*\*)?)"
    rf"|(?:{_ASIAN_NAMES})(?:\*\*)?\s{{0,8}}[是为為は는:：=](?:\*\*)?)"
    # A sentence that only says where a secret is kept, or what state it is in, gives nothing away.
    r"\s*+(?!(?:in|on|at|stored|kept|saved|managed|rotated|changed|expired|required|not|too|due"
    r"|dans|sur|im|en|no|na)\s)\S"
    r"|\bas (?:the|my|our|his|her|their) (?:\w{1,20} )?password\b(?! (?:manager|policy|store|vault))",
    re.IGNORECASE,
)


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Remove the `known` values, and whatever has the shape or the label of a secret."""
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= MIN_SECRET_LENGTH:
            text = text.replace(value, REDACTED).replace(quote(value, safe="", errors="replace"), REDACTED)
    text = TOKEN_PATTERN.sub(REDACTED, _PRIVATE_KEY.sub(REDACTED, text))
    for pattern in LABELLED_PATTERNS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def holds_secret(text: str) -> bool:
    """Whether the text has a secret. Unlike `redact`, this also finds one that is stated in a sentence."""
    return REDACTED in redact(text) or STATED_PATTERN.search(text) is not None


def names_secret(field: str) -> bool:
    """Whether a field of this name holds a secret, whatever its value looks like."""
    return _SECRET_NAME.search(field) is not None
