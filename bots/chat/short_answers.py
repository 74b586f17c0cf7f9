"""Recognises stop, cancel and yes. Every shipped language counts in every channel, since teams mix them."""

import re
import unicodedata
from functools import cache

from bots.chat.commands import bare_words

# These lists are matched without accents, so "arrete" stops a turn as "arrête" does.
STOP_WORDS = (
    *("stop", "no stop", "stopp", "stoppen", "aufhören", "anhalten"),
    *("hör auf", "hoer auf", "hör bitte auf", "hör damit auf", "hör mal auf", "hören sie auf"),
    *("arrête", "arrêtez", "arrêter", "arrête-toi", "stoppe"),
    *("detente", "deténgase", "detener", "detén", "párate", "pare", "parar"),
    *("deja de responder", "para de responder", "pare de responder"),
    *("停", "停止", "停下", "停下来", "停一下", "停止回答", "别说了", "不要说了", "打住"),
    *("ストップ", "止めて", "とめて", "やめて", "止めろ", "やめろ", "止まって", "止まれ", "停止して"),
)
# Outside a turn these could mean anything else, such as the Spanish "para", which is also "for".
CANCEL_WORDS = (
    *("cancel", "abort", "never mind", "nevermind"),
    *("abbrechen", "abbruch", "brich ab", "halt", "vergiss es"),
    *("annule", "annuler", "annulez", "laisse tomber"),
    *("cancela", "cancelar", "cancele", "cancélalo", "para", "alto", "basta", "olvídalo"),
    *("chega", "esquece", "deixa pra lá"),
    *("取消", "算了", "不用了", "暂停"),
    *("キャンセル", "キャンセルして", "キャンセルで", "キャンセルします", "中止", "中止して", "取り消し"),
)
YES_WORDS = (
    *("y", "yes", "yep", "yeah", "yup", "ok", "okay", "sure", "fine", "please", "approve", "approved"),
    *("i approve", "i approved", "confirm", "confirmed", "proceed", "continue", "go", "go ahead", "go on"),
    *("go for it", "do it", "run it", "sounds good", "looks good", "lgtm", ":+1:", ":white_check_mark:"),
    *("ja", "jawohl", "klar", "mach", "mach das", "einverstanden", "genehmigt", "bitte"),
    *("jo", "gern", "gerne", "passt", "freigeben", "freigegeben"),
    *("oui", "ouais", "bien sûr", "d'accord", "vas-y", "allez-y", "j'approuve", "approuvé", "approuver"),
    *("sí", "vale", "claro", "dale", "adelante", "de acuerdo", "hazlo", "aprobado", "apruebo", "aprobar"),
    *("sim", "pode", "pode ser", "pode ir", "beleza", "aprovado", "aprovo", "aprovar", "confirmo"),
    *("是", "是的", "好", "好的", "可以", "行", "对", "嗯", "没问题", "同意", "批准", "确认", "继续"),
    *("はい", "ええ", "うん", "お願いします", "どうぞ", "承認", "承認します", "了解", "いいよ"),
    *("おねがいします", "承認する", "了解しました", "いいですよ", "大丈夫"),
    *("👍", "✅"),
)
# These may stand around the word without changing its meaning, as in "no, stop it now please".
# A "no" needs its comma, because "no pare" means "do not stop".
FILLER_WORDS = (
    *("ok", "okay", "no,", "no!", "wait", "just", "please", "it", "that", "now", "generating"),
    *("nein", "bitte", "jetzt", "sofort", "damit", "das"),
    *("non,", "attends", "ça", "tout", "tout de suite", "maintenant"),
    *("stp", "svp", "s'il te plaît", "s'il vous plaît", "merci"),
    *("não,", "espera", "por favor", "ya", "eso", "ahora", "isso", "agora", "gracias", "obrigado"),
    *("请", "吧", "快", "谢谢", "もう", "ください", "下さい"),
)
POLITE_WORDS = (
    *("danke", "merci", "stp", "svp", "s'il te plaît", "s'il vous plaît"),
    *("por favor", "gracias", "obrigado", "obrigada"),
    *("请", "吧", "啊", "的", "谢谢", "です"),
)
# The class holds punctuation, the marks that draw out a Japanese word, and an emoji's skin tones.
SEPARATOR_PATTERN = re.compile(r"[\s,.;!¡«»、。「」~〜ー🏻-🏿]+")


def is_stop(text: str) -> bool:
    return _consists_of(text, STOP_WORDS, FILLER_WORDS)


def is_cancel(text: str) -> bool:
    """Whether the text asks to cancel. It counts only during a turn, as it could mean anything else."""
    return _consists_of(text, CANCEL_WORDS, (*STOP_WORDS, *FILLER_WORDS))


def is_yes(text: str) -> bool:
    return _consists_of(text, YES_WORDS, POLITE_WORDS)


def _consists_of(text: str, words: tuple[str, ...], fillers: tuple[str, ...]) -> bool:
    """Whether the text has one of the words, and nothing else but fillers and punctuation."""
    text = _without_accents(bare_words(text))
    rest = _any_of((*words, *fillers)).sub(" ", text)
    return not SEPARATOR_PATTERN.sub("", rest) and bool(_any_of(words).search(text))


@cache
def _any_of(words: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(map(_without_accents, words), key=len, reverse=True)
    # Chinese and Japanese have no spaces, so a word may end anywhere but between two Latin letters.
    edge = "(?:(?<![a-z])|(?![a-z]))"
    return re.compile(f"{edge}(?:{'|'.join(map(re.escape, longest_first))}){edge}")


def _without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.replace("’", "'"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
