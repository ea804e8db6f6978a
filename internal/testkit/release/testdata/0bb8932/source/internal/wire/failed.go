package wire

import (
	"net"
	"time"
)

// Failed returns a connection to addr that reports a failed dial on first use.
// Told of the failure itself, go-redis would log it and start a prober that
// Close does not join.
func Failed(addr net.Addr, err error) net.Conn { return failedConn{addr, err} }

type failedConn struct {
	addr net.Addr
	err  error
}

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (c failedConn) LocalAddr() net.Addr            { return c.addr }
func (c failedConn) RemoteAddr() net.Addr           { return c.addr }
func (failedConn) Close() error                     { return nil }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
