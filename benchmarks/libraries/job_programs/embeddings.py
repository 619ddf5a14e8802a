"""sentence-transformers: embeddings of all-MiniLM-L6-v2, their similarities, and a search."""

from sentence_transformers import SentenceTransformer, util
from shared import save

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
texts = ["The cat sleeps on the sofa.", "Interest rates rose again in March.", "A kitten is napping."]
embeddings = model.encode(texts, batch_size=2)
[hits] = util.semantic_search(model.encode("sleeping pets", convert_to_tensor=True), embeddings)
save(embeddings=embeddings, similarities=model.similarity(embeddings, embeddings), hits=[h["corpus_id"] for h in hits])
