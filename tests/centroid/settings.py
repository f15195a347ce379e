from fairtrial.training.settings import Arm


class Centroid(Arm):
    channels: list[int]  # of red, green and blue

    def trains(self) -> bool:
        return False  # it has no epochs, so a report describes none
