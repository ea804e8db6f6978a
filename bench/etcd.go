package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/quorate/quorate/internal/testkit/redisproc"
)

const (
	etcdName     = "etcd"
	etcdVariable = "QUORATE_ETCD"
	etcdAbsent   = "**etcd was not measured**: there is no `etcd` on the PATH, and `" + etcdVariable + "` names none. " +
		"`make bench` installs it if there is `micromamba`."
)

// An etcdServer is a cluster of one member.
type etcdServer struct {
	addr    string
	folder  string
	process *exec.Cmd
}

// startEtcd returns nil, and no error, if etcd is not installed.
func startEtcd(ctx context.Context) (*etcdServer, error) {
	binary, err := exec.LookPath(cmp.Or(os.Getenv(etcdVariable), etcdName))
	if err != nil {
		return nil, nil
	}
	var addrs [2]string
	for i := range addrs {
		port, err := redisproc.ReservePort()
		if err != nil {
			return nil, err
		}
		defer port.Release()
		addrs[i] = fmt.Sprint("127.0.0.1:", port.Number)
	}
	e := &etcdServer{addr: addrs[0]}
	e.folder, err = os.MkdirTemp("", "quorate-bench-etcd")
	if err != nil {
		return nil, err
	}
	clients := "http://" + addrs[0]
	peers := "http://" + addrs[1]
	e.process = exec.Command(binary, "--data-dir", e.folder,
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers,
		"--unsafe-no-fsync") // the Redis nodes do not wait for a disk either
	if err := e.process.Start(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(e.folder))
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err = until(ctx, func() (bool, error) {
		leader, _ := e.metric(ctx, `etcd_server_has_leader (1)`)
		return leader != "", nil
	})
	if err != nil {
		e.close()
		return nil, fmt.Errorf("waiting for %s: %w", e.process, err)
	}
	return e, nil
}

func (e *etcdServer) close() {
	_ = e.process.Process.Kill()
	_ = e.process.Wait()
	_ = os.RemoveAll(e.folder)
}

// metric returns the group that pattern captures in a line of etcd's metrics.
func (e *etcdServer) metric(ctx context.Context, pattern string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+e.addr+"/metrics", nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	match := regexp.MustCompile("(?m)^" + pattern).FindSubmatch(page)
	if match == nil {
		return "", errors.Join(err, fmt.Errorf("etcd has no metric %s", pattern))
	}
	return string(match[1]), nil
}

// usage counts the bytes of gRPC messages, without their framing.
func (e *etcdServer) usage(ctx context.Context) (usage, error) {
	seconds, cpuErr := e.counter(ctx, "process_cpu_seconds_total")
	received, receivedErr := e.counter(ctx, "etcd_network_client_grpc_received_bytes_total")
	sent, sentErr := e.counter(ctx, "etcd_network_client_grpc_sent_bytes_total")
	return usage{
		cpu:           time.Duration(seconds * float64(time.Second)),
		receivedBytes: int(received),
		sentBytes:     int(sent),
	}, errors.Join(cpuErr, receivedErr, sentErr)
}

func (e *etcdServer) counter(ctx context.Context, name string) (float64, error) {
	text, err := e.metric(ctx, name+` (\S+)`)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// takeSlowScripts finds none, as etcd runs no scripts.
func (*etcdServer) takeSlowScripts(context.Context) ([]time.Duration, error) { return nil, nil }

func (e *etcdServer) describe(ctx context.Context) string {
	version, _ := e.metric(ctx, `etcd_server_version\{server_version="(.*)"`)
	return fmt.Sprintf("etcd server %s, one member.", version)
}
