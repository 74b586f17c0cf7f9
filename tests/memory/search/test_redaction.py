import pytest

from memory.search.redaction import redact_passages
from memory.secrets import REDACTED

BODY = "a1B2c3D4" * 5
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{BODY}\n{BODY}\nabc=\n-----END OPENSSH PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("billing:\n  password: {}\n  host: db", "hunter2"),
        ("billing:\n  password: {}  # rotate\n  host: db", "correct horse battery staple"),
        ("  db_password: |\n    {}\n  host: db", "one\n    two"),
        ("export BILLING_DB_PASSWORD={}\nPORT=5432", "$ecr3t!"),
        ("DB_PASSWORD={}", "${PW:-hunter2}"),
        ("DB_PASSWORD={}", "your-mother-1984"),
        ("DB_PASSWORD={}", "my-super-secret-password"),
        ("DB_PASSWORD_PROD={}", "hunter22"),
        ("STRIPE_KEY={}", BODY),
        ('{{"password": "{}", "user": "ann"}}', "the quick fox"),
        ("DATABASE_URL=postgres://app:{}@db/main", "hunter2"),
        ("- name: DB_PASSWORD\n  value: {}", "swordfish"),
        ('<add key="DbPassword" value="{}"/>', "swordfish"),
        ("<password>{}</password>", "swordfish"),
        ("define('DB_PASSWORD', '{}');", "swordfish"),
        ("'password' => '{}',", "swordfish"),
        ("CREATE USER app IDENTIFIED BY '{}';", "swordfish"),
        ("requirepass {}", "swordfish"),
        ("app:{}@tcp(db:3306)/billing", "swordfish"),
        ("**Password:** {}", "swordfish"),
        ("- **API key**: `{}`", "k-12345"),
        ("| Host | db |\n|---|---|\n| Password | {} |\n| Port | 5432 |", "hunter2"),
        ("| user | Password | note |\n|---|---|---|\n| ann |{}| new |\n\n| a | b |", " swordfish "),
        ("The password for the billing database is {}.", "swordfish"),
        ("The wifi password is {} until May.", "hunter2"),
        ('Its password is "{}", and it expires.', "correct horse"),
        ("我的密码是 {}。", "abc123"),
        ("Use `mysql -u root -p{}` there.", "hunter2"),
        ("Ask with {} today", "ghp_" + BODY),
        ("Before\n{}\nAfter", KEY),
        ('{{"private": "{}"}}', KEY.replace("\n", "\\n")),
        ("Cut off:\n{}\n\nThe next step.", KEY.partition("\nabc")[0]),
    ],
)
def test_the_secret_goes_and_the_rest_stays(template, secret):
    assert redact_passages(template.format(secret)) == template.format(REDACTED)


def test_a_column_of_passwords_in_a_csv_file():
    text = 'Accounts\nname;Password;team\n"Lee; Ann";swordfish;Ops\n\nBen;;IT\nCy;pa55;HR'
    assert redact_passages(text, ";").split("\n")[2:] == [
        f"Lee; Ann;{REDACTED};Ops",
        "",
        "Ben;;IT",
        f"Cy;{REDACTED};HR",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "export DB_PASSWORD=<your password>",
        'PGPASSWORD="$DB_PASSWORD" psql -h db',
        "Run `PGPASSWORD=${DB_PASSWORD} psql`, or set `API_KEY=...`.",
        "export TOKEN=$(vault read -field=token secret/ci)",
        'export TOKEN="$(cat ~/.token)"',
        "password: {{ vault_db_password }}",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "TOKEN=`vault read secret/ci`",
        "password: changeme",
        "api_key: YOUR_API_KEY",
        "OPENAI_API_KEY=sk-...",
        "SLACK_BOT_TOKEN=xoxb-your-bot-token",
        "GITHUB_TOKEN=ghp_" + "x" * 36,
        "AKIAIOSFODNN7EXAMPLE",
        'curl -H "Authorization: Bearer $TOKEN" https://api.example.com',
        "curl -H 'Authorization: Bearer <token>' -u user:password https://example.com",
        "postgres://user:password@host/db and redis://:${PASSWORD}@cache",
        "mysql -u root -p shop",
        "mysql -u root -p$MYSQL_PWD shop",
        "docker login --password-stdin",
        "kubectl create secret generic db --from-literal=password=<password>",
        "kubeadm join --token <token>",
        'password = os.environ["DB_PASSWORD"]',
        "token = get_token(user)",
        "connect(user=user, password=password)",
        "POSTGRES_PASSWORD_FILE=/run/secrets/db1",
        "automountServiceAccountToken: false",
        "Password: ask the on-call engineer",
        "Forgot your password: click the link in the mail",
        "The password is stored in the vault. If the password is wrong, the password is rejected.",
        "Change the password to something longer.",
        "The file starts with -----BEGIN PRIVATE KEY-----, and the rest of this page stays.",
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        "| option | meaning |\n|---|---|\n| password | for the login |\n| port | where it listens |",
        "| option | type | meaning |\n|---|---|---|\n| password | text | login |\n| port | int | where |",
    ],
)
def test_placeholders_and_sample_commands_stay_readable(text):
    assert redact_passages(text) == text


@pytest.mark.parametrize(
    "template",
    [
        "**Mot de passe :** {}",
        "Le mot de passe du wifi est {}",
        "Clé API\u202f: {} (prod)",
        "| Service | Mot de passe |\n|---|---|\n| db | {} |",
        "Das Datenbankpasswort für den Test lautet {}",
        "La contraseña del wifi es {}",
        "DB_SENHA={}",
        "**密码**：{}，请勿外传",
        "| 密码 | {} |",
        "APIキー：{}です",
    ],
)
def test_a_label_in_another_language_counts_too(template):
    redacted = redact_passages(template.format("Xk29fjq0z"))
    assert redacted.replace(" ", "") == template.format(REDACTED).replace(" ", "")


@pytest.mark.parametrize(
    "text",
    [
        "Le mot de passe est obligatoire.",
        "**Mot de passe :** demandez à Luc.",
        "Das Passwort ist abgelaufen.",
        "Resenha: livro2024",
        "密码：请联系管理员",
        "The MDP is deterministic.",
    ],
)
def test_talk_about_a_password_in_another_language_stays(text):
    assert redact_passages(text) == text
