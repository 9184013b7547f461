package git

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/process"
)

// runRemote runs a command that contacts the remote, with the mirror's credentials.
func (m *Mirror) runRemote(ctx context.Context, args ...string) (out string, err error) {
	if m.auth.Login != nil {
		return m.runWithLogin(ctx, args...)
	}
	env := newEnvironment()
	defer env.close()
	if m.remote.overHTTP() {
		err = env.useHTTP(m.remote, m.auth.TokenFile)
	} else if !m.remote.local() {
		err = env.useSSH(ctx, m.auth, m.store.dir)
	}
	if err != nil {
		return "", err
	}
	return m.run(ctx, env, args...)
}

// runWithLogin is runRemote for a mirror that has a Login.
func (m *Mirror) runWithLogin(ctx context.Context, args ...string) (string, error) {
	login, err := m.auth.Login(ctx)
	if err != nil {
		return "", err
	}
	home := m.cache.options.Home
	env, err := login.environment(m.remote, home != nil && m.remote.sameSite(*home), m.store.dir)
	if err != nil {
		return "", err
	}
	defer env.close()
	return m.run(ctx, env, args...)
}

// run runs git in the mirror, and returns its output.
func (m *Mirror) run(ctx context.Context, env *environment, args ...string) (string, error) {
	command := m.command(env, args...)
	if timeout, given := ctx.Value(timeoutKey{}).(time.Duration); given {
		command.Timeout = timeout
	}
	out, err := command.Output(ctx)
	return string(out), err
}

type timeoutKey struct{}

// WithTimeout overrides the cache's timeout for the runs of git under a context. Sources that share a mirror may
// have different timeouts.
func WithTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, timeoutKey{}, timeout)
}

// runWithInput runs a local command that reads its standard input.
func (m *Mirror) runWithInput(ctx context.Context, env *environment, input string, args ...string) (string, error) {
	command := m.command(env, args...)
	command.Stdin = []byte(input)
	out, err := command.Output(ctx)
	return string(out), err
}

func (m *Mirror) command(env *environment, args ...string) process.Command {
	return process.Command{
		Name: "git " + args[0], Args: append([]string{"git", "--git-dir=" + m.store.dir}, args...),
		Env: env.vars, Timeout: m.timeout, Secrets: env.secrets,
	}
}

// runIn runs git in a work tree.
func runIn(ctx context.Context, dir string, timeout time.Duration, args ...string) (string, error) {
	out, err := process.Command{
		Name: "git " + args[0], Args: append([]string{"git"}, args...), Dir: dir, Env: newEnvironment().vars,
		Timeout: timeout,
	}.Output(ctx)
	return string(out), err
}
