package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/node"
)

// settings say how to reach the nodes. Each is a flag or, failing that, a variable.
type settings struct {
	flags *pflag.FlagSet

	addrs         string
	shards        countFlag
	namespace     string
	lease         timeFlag
	identity      string
	username      string
	passwordPath  string
	tls           bool
	tlsCA         string
	tlsCert       string
	tlsKey        string
	tlsServerName string

	assumeNoRollback bool

	passwordFile *passwordFile // once it has been read
}

func newSettings() *settings {
	s := &settings{flags: pflag.NewFlagSet("settings", pflag.ContinueOnError)}
	f := s.flags
	f.StringVar(&s.addrs, "addrs", "", "`LIST` of nodes: host[:port] or URL")
	f.Var(&s.shards, "shards", "make `N` nodes of one Cluster")
	f.StringVar(&s.namespace, "namespace", "", "`NAME` (default quorate)")
	f.Var(&s.lease, "lease", "lease `TIME` (default the namespace's)")
	f.StringVar(&s.identity, "identity", "", "`TEXT` for others to see")
	f.StringVar(&s.username, "username", "", "`NAME` of the ACL user")
	f.StringVar(&s.passwordPath, "password-file", "", "`FILE` with the password")
	f.BoolVar(&s.tls, "tls", false, "use TLS; any --tls-* implies it")
	f.StringVar(&s.tlsCA, "tls-ca", "", "`FILE` of certificates to trust")
	f.StringVar(&s.tlsCert, "tls-cert", "", "`FILE` with the client certificate")
	f.StringVar(&s.tlsKey, "tls-key", "", "`FILE` with its key")
	f.StringVar(&s.tlsServerName, "tls-server-name", "", "`NAME` to verify")
	f.BoolVar(&s.assumeNoRollback, "assume-no-rollback", false, "allow servers with no replication id")
	f.VisitAll(func(flag *pflag.Flag) { flag.Usage += " [" + variableOf(flag) + "]" })
	return s
}

// A countFlag is a number that may have spaces around it, as one from a file or a template does.
type countFlag int

func (f *countFlag) Set(text string) error {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return errors.New("want a whole number")
	}
	*f = countFlag(count)
	return nil
}

func (f *countFlag) String() string { return strconv.Itoa(int(*f)) }
func (*countFlag) Type() string     { return "N" }

func variableOf(flag *pflag.Flag) string {
	return "QUORATE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readEnvironment runs after the flags are parsed. Were the variables the
// flags' defaults, the help would print a password in QUORATE_ADDRS.
func (s *settings) readEnvironment() (err error) {
	s.flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableOf(flag))
		if value == "" || flag.Changed {
			return
		}
		invalid := setFromVariable(flag, value)
		if invalid != nil {
			err = configf("%s=%s: %w", variableOf(flag), strconv.Quote(value), invalid)
		}
	})
	return err
}

// switchWords are the values of a switch that strconv.ParseBool does not know.
var switchWords = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// setFromVariable lets a switch have spaces around it, as one from a file or a template does.
func setFromVariable(flag *pflag.Flag, value string) error {
	if flag.Value.Type() != "bool" {
		return flag.Value.Set(value)
	}
	value = strings.ToLower(strings.TrimSpace(value))
	if err := flag.Value.Set(cmp.Or(switchWords[value], value)); err != nil {
		return errors.New("want true or false (or yes, no, on, off, 1, 0)")
	}
	return nil
}

func (s *settings) config() (cfg node.Config, err error) {
	if err := s.readEnvironment(); err != nil {
		return cfg, err
	}
	cfg = node.Config{Namespace: s.namespace, Lease: s.lease.Duration, Identity: s.identity}
	cfg.AssumeNoRollback = s.assumeNoRollback
	cfg.Shards = int(s.shards)
	cfg.Addrs, err = splitAddrs(s.addrs)
	if err != nil {
		return cfg, err
	}
	if err := s.setLogin(&cfg); err != nil {
		return cfg, err
	}
	cfg.TLS, err = s.tlsConfig()
	return cfg, err
}

func splitAddrs(list string) ([]string, error) {
	addrs := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(addrs) == 0 {
		return nil, configf("no nodes: set QUORATE_ADDRS or --addrs, for example to redis1:6379,redis2:6379,redis3:6379")
	}
	return addrs, nil
}

// setLogin has cfg read the password file for each connection, if there is one.
func (s *settings) setLogin(cfg *node.Config) (err error) {
	if s.passwordPath == "" {
		cfg.Username = s.username
		return nil
	}
	if s.passwordFile == nil {
		s.passwordFile, err = openPasswordFile(s.passwordPath)
	}
	cfg.Credentials = func(context.Context) (string, string, error) {
		return s.username, s.passwordFile.password(), nil
	}
	return err
}

// tlsConfig returns nil if no setting asks for TLS.
func (s *settings) tlsConfig() (*tls.Config, error) {
	implied := cmp.Or(s.tlsCA, s.tlsCert, s.tlsKey, s.tlsServerName) != ""
	if !s.tls && !implied {
		return nil, nil
	}
	cfg := &tls.Config{ServerName: s.tlsServerName}
	if s.tlsCA != "" {
		pem, err := os.ReadFile(s.tlsCA)
		if err != nil {
			return nil, configf("--tls-ca: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		found := cfg.RootCAs.AppendCertsFromPEM(pem)
		if !found {
			return nil, configf("--tls-ca: %s holds no PEM certificate", s.tlsCA)
		}
	}
	if (s.tlsCert == "") != (s.tlsKey == "") {
		return nil, configf("--tls-cert and --tls-key go together")
	}
	if s.tlsCert != "" {
		certificate, err := tls.LoadX509KeyPair(s.tlsCert, s.tlsKey)
		if err != nil {
			return nil, configf("--tls-cert and --tls-key: %w", err)
		}
		cfg.Certificates = []tls.Certificate{certificate}
	}
	return cfg, nil
}
