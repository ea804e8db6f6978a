-- What the modules know about the batch that is running, besides its arguments.

return {
  hash = KEYS[1], -- the namespace's state
  -- Module main fills these in before it makes any call.
  micros = false, -- the server's time
  now = false, -- the same in milliseconds
  marker = false, -- as it is stored

  -- These are set when they apply:
  --   full            the node is over maxmemory
  --   undeclaredKeys  the names of the keys for lack of which the present call has ended
  --   afterCalls      functions to run after the last call, even if some have failed
}
