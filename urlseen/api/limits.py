"""The stated limits, which the service enforces and the clients keep within."""

MAX_URL_BYTES = 64 * 1024
MAX_BATCH = 100_000
MAX_BODY_BYTES = 32 * 1024 * 1024
# JSON values, or lines. Each becomes an object many times its size.
MAX_BODY_VALUES = 2_000_000
MAX_PAYLOAD_BYTES = 1024 * 1024
MAX_PAYLOAD_DEPTH = 100
MAX_CLAIMS = 10_000
MAX_LEASE_SECONDS = 7 * 24 * 3600
MAX_WAIT_SECONDS = 60
MAX_PRIORITY = 2**31 - 1
RECEIPT_SECONDS = 15 * 60
MAX_DELAY_SECONDS = 365 * 24 * 3600
MAX_BUDGET = 10**15
MAX_BLOCKS = 10_000
# Of URLs and payloads in one answer to a claim or a listing, which always has room for one URL.
MAX_ANSWER_BYTES = 16 * 1024 * 1024
MAX_OUTCOME_CHARACTERS = 200
MAX_ERROR_CHARACTERS = 2000
MAX_GROUPS = 10_000
