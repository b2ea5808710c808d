"""What the adapters say to a model."""

NO_ANSWER = "[This turn was stopped before it was answered.]"
NO_RESULT = "[This call was stopped before it gave a result.]"
EMPTY = "[empty]"
CUT = "\n[… {count:,} characters cut to fit the context …]\n"
TOOL_IMAGES = "Images from the tool results above:"
UNSEEN_IMAGE = "[An image belongs here, but you cannot see it. Do not guess what it shows.]"
SCHEMA = "Your final answer must be only a JSON object that fits this JSON Schema:\n{schema}"
