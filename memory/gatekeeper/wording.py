"""Reads the text of an error: the last resort, after its status and its type."""

import re
from collections.abc import Sequence
from http import HTTPStatus

from memory.gatekeeper.kinds import Kind

# The first that matches decides. Underscores have become spaces by then.
_WORDINGS = [
    (kind, re.compile(pattern, re.IGNORECASE))
    for kind, pattern in [
        (
            Kind.INVALID,
            r"syntax ?error|sql syntax|validation (?:error|failed)|(?:unknown|no such) column"
            r"|column .{0,80}does not exist|unexpected keyword|required (?:positional|keyword)"
            r"|(?:must|should) be (?:between|an? (?!member|admin|owner)|at |one of|less|greater|positive)",
        ),
        (
            Kind.RATE_LIMIT,
            r"rate[ -]?limit|rate exceeded|too ?many ?(?:requests|calls)|throttl|slow ?down"
            r"|flood (?:wait|control)|request ?limit ?exceeded"
            r"|(?:requests|calls|queries|tokens) per (?:sec|min)|\bqps\b|频繁|频率|限流|頻繁|レート制限"
            r"|リクエストが多すぎ|요청이 너무 많|zu viele anfragen|trop de requêtes"
            r"|demasiadas (?:solicitudes|peticiones)|muitas (?:requisições|solicitações)"
            r"|слишком много запросов",
        ),
        (
            Kind.CREDENTIALS,
            r"quota|unauthori[sz]ed|unauthenticated|not auth(?:ed|enticated)|invalid (?:auth|grant|client)\b"
            r"|authentication ?(?:fail|error|required|unsuccessful)|(?:login|logon) (?:failed|required)"
            r"|(?:invalid|incorrect|bad|wrong|missing|expired|revoked|no|locate) ?(?:x-)?(?:api[ -]?key|"
            r"(?:access |auth |bearer |api )token|credentials|(?:username or )?password)"
            r"|(?:invalid|expired|revoked) ?token\b(?! (?:at|in|near)\b)|access denied for user"
            r"|\b5\.7\.[89]\b"
            r"|(?:api[ -]?key|token|credentials|password|subscription)\b[\w ]{0,30}\b"
            r"(?:invalid|not valid|expired|revoked|not accepted|disabled|not set)"
            r"|(?:insufficient|out of|not enough) (?:api )?credits?|credit balance|payment required"
            r"|account (?:is |has been )?(?:inactive|suspended)|over (?:query|daily) limit"
            r"|resource ?exhausted|(?:daily|monthly|usage|billing|plan)[\w ]{0,20} limit|配额|额度|欠费"
            r"|访问量|调用量|认证失败|鉴权失败|未授权|(?:密钥|令牌).{0,4}(?:无效|过期|错误)"
            r"|認証(?:に失敗|エラー)|kontingent|cuota|authentifizierung|authentification|autenticaci[oó]n"
            r"|квот",
        ),
        (
            Kind.OUTAGE,
            r"timed[ -]?out|(?<!invalid )time-?out(?![=\w])|timeout(?:error|exception)|deadline ?exceeded"
            r"|connect(?:ion)? ?(?:refused|reset|aborted|closed|error|failed|lost|attempts failed)"
            r"|(?:cannot|can't|could ?n[o']t|unable to|failed to) connect|actively refused|lost connection"
            r"|(?:resolve|translate|unknown|no such|no route to) host|name or service not known|nodename nor"
            r"|name ?resolution|getaddrinfo|nxdomain|\bdns (?:lookup|error|fail)"
            r"|(?:network|host) is unreachable"
            r"|\be(?:connrefused|connreset|timedout|notfound|hostunreach|ai again)\b|socket hang up"
            r"|broken pipe"
            r"|(?:service|server|backend|upstream|api|database)(?: is)?(?: temporarily| currently)? ?"
            r"(?:unavailable|down\b|busy|overloaded|disconnected|has gone away|closed the connection)"
            r"|internal (?:server )?error|bad gateway|overloaded|(?:under|for|scheduled) maintenance"
            r"|too many (?:connections|clients)|no healthy upstream|certificate verify failed|超时|连接失败"
            r"|无法连接|拒绝连接|连接被拒绝"
            r"|(?:服务器?|系统)(?:正在|暂时?)?(?:维护|繁忙|不可用|异常|内部错误)|タイムアウト|接続できません"
            r"|zeitüberschreitung|dienst nicht verfügbar|service indisponible|servicio no disponible"
            r"|tiempo de espera|сервис недоступен",
        ),
        (
            Kind.NOT_FOUND,
            r"not ?found|no ?such|does(?: not|n't) exist|\bno [\w ]{1,40} found"
            r"|(?:could ?n[o']t|cannot) find|(?:was|been) (?:deleted|removed)"
            r"|\bunknown (?:city|location|user|channel|symbol)|\benoent\b|不存在|未找到|找不到"
            r"|見つかりません|存在しません|찾을 수 없|nicht gefunden|introuvable|no encontrad|no existe"
            r"|não encontrad|не найден",
        ),
        (
            Kind.FORBIDDEN,
            r"forbidden|(?:permission|access) ?(?:is )?denied"
            r"|not (?:permitted|allowed|authorized|in channel)"
            r"|(?:insufficient|no|not have|missing) (?:permission|privilege|scope|access)|read-only"
            r"|is archived|无权|权限不足|没有权限|禁止访问|権限がありません|zugriff verweigert|accès refusé"
            r"|acceso denegado",
        ),
        (
            Kind.INVALID,
            r"invalid|not (?:a )?valid|malformed|bad (?:request|recipient)|is required"
            r"|missing (?:an? |required)|out of range|too (?:long|large)"
            r"|(?:can't|cannot|could not|failed to) (?:parse|decode|convert)|参数|格式|无效|不正な|ungültig"
            r"|inválid",
        ),
    ]
]
_ASIDES = re.compile(r"\b(?:https?|wss?)://[^\s'\"<>]++|^LINE \d++:.*+", re.MULTILINE | re.IGNORECASE)
_QUOTED = re.compile(r"(['\"`])([^'\"`\n]{1,200}+)\1")
_CODE = r"([45]\d\d)(?![\w-]|[.,]\d)"
_SURE_STATUS = re.compile(
    rf"\bhttp(?:/[\d.]{{1,3}})? ?(?:error|status)?(?: code)?\W{{1,3}}{_CODE}"
    rf"|\b{_CODE} (?:client|server) error",
    re.IGNORECASE,
)
_LIKELY_STATUS = re.compile(
    rf"^(?:[\w.]{{1,60}}: )?[\[(]?{_CODE}(?:$|[\])]|:|, message| ?[{{(-]| [^ -~])"
    rf"|(?:\b(?:status|status ?code|code|returned|responded with|response)|error|状态码)\W{{1,4}}{_CODE}",
    re.IGNORECASE,
)
_STATUS_WITH_PHRASE = re.compile(
    "|".join(rf"\b({code})\W{{1,3}}{re.escape(code.phrase)}" for code in HTTPStatus if code >= 400),
    re.IGNORECASE,
)
# "Check the name and try again" asks for another call, not for the same one.
_SAYS_RETRY = re.compile(
    r"(?<!and )(?<!not )(?<!n't )\b(?:try again|retry\b|try restarting|try later)|temporar|transient|deadlock"
    r"|is locked|重试|再试|再試行|erneut|réessay|de nuevo",
    re.IGNORECASE,
)


def own_words(error: str, values: Sequence[str]) -> str:
    """The error without its URLs and its echo of the arguments: a page named "timeout" is no outage."""
    text = _ASIDES.sub(" ", error)
    for value in sorted({value.strip() for value in values}, key=len, reverse=True):
        if len(value) > 3 and value in text and not value.isdigit():
            text = re.sub(rf"(?<![A-Za-z]){re.escape(value)}(?![A-Za-z])", " ", text)
    echoed = "\n".join(values)
    return _QUOTED.sub(lambda match: "''" if match[2] in echoed else match[0], text).replace("_", " ").strip()


def status_in(words: str, values: Sequence[str]) -> int | None:
    """An HTTP status, where the text presents a number as one. Order 401 is not a status."""
    for pattern in (_SURE_STATUS, _STATUS_WITH_PHRASE, _LIKELY_STATUS):
        for match in pattern.finditer(words):
            code = next(filter(None, match.groups()))
            is_http = int(code) in list(HTTPStatus) or 520 <= int(code) <= 530
            if is_http and (pattern is not _LIKELY_STATUS or code not in values):
                return int(code)
    return None


def kind_in(words: str) -> Kind:
    return next((kind for kind, pattern in _WORDINGS if pattern.search(words)), Kind.UNKNOWN)


def says_retry(words: str) -> bool:
    return _SAYS_RETRY.search(words) is not None
