#include "collector/detect/credentials.h"

#include <fnmatch.h>
#include <limits.h>

#include "collector/base/ascii.h"

#define GIT "git git-remote-http git-remote-https git-credential-store git-lfs "
#define NODE "npm npx npm-cli.js npx-cli.js yarn yarn.js yarnpkg pnpm pnpm.cjs bun corepack deno "
#define PYTHON "pip pip3 __pip-runner__.py ensurepip uv uvx poetry pdm pipx twine hatch "
#define CONDA "conda mamba micromamba "
#define KUBERNETES "kubectl helm kustomize k9s kind minikube "
#define DEPLOYERS "terraform tofu pulumi packer "
#define EVERYONE "*"

static const struct kind {
    const char *patterns; /* for fnmatch, where * crosses slashes; a space between them */
    const char *name;
    const char *readers;
    bool is_settings;
} kinds[] = {
    {"*.pub */.ssh/known_hosts* */.ssh/config */.ssh/authorized_keys*", "SSH settings", EVERYONE,
     true},
    {"*.example *.sample *.template *.dist", "example settings", EVERYONE, true},
    {"*/node_modules/* */site-packages/* */registry/src/* */pkg/mod/*", "file of a package",
     EVERYONE, true},
    {"*/keyrings/* /etc/apt/* /usr/share/* /usr/lib/*", "file of the system", EVERYONE, true},
    {"*/.ssh/* */id_rsa* */id_dsa* */id_ecdsa* */id_ed25519* /etc/ssh/*", "SSH key",
     "ssh scp sftp ssh-add ssh-keygen sshd sshd-session", false},
    {"*/.aws/*", "AWS credentials", DEPLOYERS "aws sam cdk eksctl", false},
    {"*/.config/gcloud/*", "Google Cloud credentials", DEPLOYERS "gcloud gcloud.py gsutil bq",
     false},
    {"*/.azure/*", "Azure credentials", DEPLOYERS "az azure.cli", false},
    {"*/.kube/* */secrets/kubernetes.io/* */kubeconfig", "Kubernetes credentials",
     DEPLOYERS KUBERNETES, false},
    {"*/.docker/config.json */containers/auth.json", "container registry login",
     "docker docker-buildx docker-compose podman buildah skopeo helm crane", false},
    {"*/.netrc */_netrc", "netrc logins", GIT PYTHON CONDA "curl wget go cargo cmake bazel", false},
    {"*/.git-credentials */.config/git/credentials", "Git credentials", GIT, false},
    {"*/.config/gh/*", "GitHub login", "gh", false},
    {"*/.npmrc */.yarnrc */.yarnrc.yml", "npm settings", NODE, true},
    {"*/.pypirc */pip.conf */.condarc", "Python registry login", PYTHON CONDA "setup.py", false},
    {"*/.cargo/credentials* */credentials.toml", "Cargo registry login", "cargo", false},
    {"*/.gem/credentials", "RubyGems login", "gem bundle", false},
    {"*/.m2/settings*.xml */.gradle/gradle.properties", "Maven or Gradle login", "java", false},
    {"*/.gnupg/*", "GnuPG key", "gpg gpg2 gpg-agent gpgconf gpgsm gpgv dirmngr keyboxd", false},
    {"*/.pgpass */.my.cnf", "database login", "psql pg_dump pg_restore mysql mysqldump mariadb",
     false},
    {"*/.vault-token */.terraform.d/* */.terraformrc */credentials.tfrc.json",
     "Vault or Terraform token", DEPLOYERS "vault", false},
    {"*/.claude/* */.claude.json */.codex/*", "coding agent's login", "claude codex", false},
    {"*/huggingface/token", "Hugging Face token", "hf huggingface-cli", false},
    {"/etc/shadow* /etc/gshadow*", "password hashes",
     "su sudo login passwd chpasswd chage chfn chsh gpasswd useradd usermod userdel groupadd "
     "groupmod groupdel adduser addgroup runuser unix_chkpwd sshd cron systemd-sysusers getent",
     false},
    {"/proc/*/environ", "process environment",
     "ps pgrep top htop systemctl systemd systemd-detect-virt systemd-tmpfiles systemd-sysusers "
     "udevadm",
     false},
    {"/proc/*/mem", "process memory", "gdb lldb strace", false},
    {"*/run/secrets/*", "mounted secret", "", false},
    {"*.key *key.pem *.p12 /etc/ssl/private/*", "private key",
     "openssl keytool nginx apache2 httpd", true},
    {"*/.env */.env.* */.envrc", "environment file", "direnv docker docker-compose", true},
};

static const struct kind unknown_kind = {"", "sensitive file", "", false};

static const struct kind *kind_of(struct text path)
{
    char whole[PATH_MAX + 1], pattern[64];

    text_copy(whole, sizeof(whole), path);
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        for (struct text rest = text_of(kinds[i].patterns); rest.length;) {
            text_copy(pattern, sizeof(pattern), text_split(&rest, ' '));
            if (fnmatch(pattern, whole, 0) == 0)
                return &kinds[i];
        }
    }
    return &unknown_kind;
}

const char *credentials_kind(struct text path)
{
    return kind_of(path)->name;
}

bool credentials_are_settings(struct text path)
{
    return kind_of(path)->is_settings;
}

/* What an interpreter runs: the first operand, as in `node /usr/bin/npm` or `python -m pip`. */
static struct text script_of(const struct program *program)
{
    struct text name = text_basename(program->exe), rest = program->command, word;

    if (!text_starts_with(name, "python") && !ascii_is_listed(name, "node nodejs ruby perl"))
        return TEXT("");
    text_split(&rest, ' ');
    do
        word = text_split(&rest, ' ');
    while (text_starts_with(word, "-"));
    word = text_basename(word);
    return text_starts_with(word, "pip3.") ? TEXT("pip3") : word;
}

static bool is_one_of(const struct program *program, const char *names)
{
    return ascii_is_listed(text_basename(program->exe), names) ||
           ascii_is_listed(text_basename(program->filename), names) ||
           ascii_is_listed(script_of(program), names);
}

bool credentials_read_is_routine(struct text path, const struct program *program)
{
    const struct kind *kind = kind_of(path);

    if (strcmp(kind->readers, EVERYONE) == 0)
        return true;
    if (!program)
        return false;
    /* These read every file of a project, to commit or to pack it. */
    return is_one_of(program, kind->readers) ||
           (kind->is_settings && is_one_of(program, GIT NODE PYTHON "cargo go"));
}
