package otelquorate

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const (
	modeKey      attribute.Key = "quorate.lock.mode"
	nameKey      attribute.Key = "quorate.name"
	outcomeKey   attribute.Key = "quorate.outcome"
	errorTypeKey attribute.Key = "error.type"
)

// otherErrorType is OpenTelemetry's error.type for an error that has no name.
const otherErrorType = "_OTHER"

// outcomes is ordered, because an error may match several: a wait that ran out
// for want of a quorum is no_quorum, not timeout.
var outcomes = []struct {
	err  error
	name string
}{
	{err: node.ErrClosed, name: "closed"},
	{err: rwlock.ErrLost, name: "lost"},
	{err: node.ErrConfig, name: "config"},
	{err: node.ErrNoQuorum, name: "no_quorum"},
	{err: rwlock.ErrBusy, name: "busy"},
	{err: latch.ErrDeadline, name: "deadline"},
	{err: latch.ErrAborted, name: "aborted"},
	{err: latch.ErrExpired, name: "expired"},
	{err: latch.ErrReset, name: "reset"},
	{err: latch.ErrDeleted, name: "deleted"},
	{err: context.DeadlineExceeded, name: "timeout"},
	{err: context.Canceled, name: "canceled"},
}

// result says how a wait or a hold has ended. It never uses an error's text, which
// holds names and addresses.
func result(err error) []attribute.KeyValue {
	if err == nil {
		return []attribute.KeyValue{outcomeKey.String("ok")}
	}
	for _, o := range outcomes {
		if errors.Is(err, o.err) {
			return []attribute.KeyValue{outcomeKey.String(o.name), errorTypeKey.String(o.name)}
		}
	}
	return []attribute.KeyValue{outcomeKey.String("error"), errorTypeKey.String(otherErrorType)}
}

func mode(write bool) attribute.KeyValue {
	if write {
		return modeKey.String("write")
	}
	return modeKey.String("read")
}
